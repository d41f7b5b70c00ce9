"""The toy model's English."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


DETERMINERS = _words("the a one that every another this her his their our each")
ADJECTIVES = _words(
    "quiet small bright heavy narrow distant careful patient broken golden tired young wooden gentle "
    "curious pale steady warm cold strange familiar hidden simple proud"
)
NOUNS = _words(
    "river keeper village letter garden window sailor teacher market bridge lantern forest child "
    "machine harbour painter road kitchen traveller clock mountain library farmer boat station doctor "
    "orchard tower neighbour valley table map"
)
VERBS = _words(
    "found watched carried followed opened remembered crossed built noticed left reached painted "
    "described passed mended visited guarded measured greeted chose answered moved"
)
PREPOSITIONS = _words("near behind beside under beyond before after with without toward above inside")
ALL_WORDS = DETERMINERS + ADJECTIVES + NOUNS + VERBS + PREPOSITIONS
