"""The vLLM releases in which the layout rules changed."""

Version = tuple[int, int]

OLDEST: Version = (0, 23)
NEWEST: Version = (0, 36)

# Each is the first release with the behaviour that it names.
FINE_GRAINED_HITS: Version = (0, 26)
WINDOW_TAKES_LARGEST_BLOCK: Version = (0, 30)


def show(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
