"""Why a check found what it did: tables of causes, and the clues that choose among them."""
