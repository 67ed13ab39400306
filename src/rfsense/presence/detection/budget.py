"""How the tests share one recording's false-alarm probability."""

#: Each test's share. They add up to more than one, because no empty scene uses them all: lines and bands use theirs
#: in white noise, where they overlap, and the rhythm test uses its share on a strong echo that sways.
SHARES = {
    "line": 0.9,
    "band": 0.5,
    "pooled line": 0.15,
    "pooled band": 0.05,
    "movement": 0.05,
    "rhythm": 0.5,
    "motion": 0.1,
}
#: What may be a person, and has a p-value under this, gives "cannot tell" rather than "not detected".
NEAR_MISS = 0.05
#: A p-value under this is no chance, however many false alarms the user would accept.
CLEAR = 1e-3
#: The least log of a p-value, so that its exponential is still above zero.
LEAST_LOG = -690
