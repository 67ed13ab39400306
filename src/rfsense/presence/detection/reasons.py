"""Why a segment in which nobody was found is "cannot tell". Each reason says what to do next."""

RADAR_MOVED = "the radar moved too much; rest it on something solid and record again"
MAY_BE_RADAR = (
    "the scene's only clear motion may be the radar's own; rest the radar on something solid "
    "and record for 30 s or more, or give `fixed=True` if it stood still"
)
UNSURE_RHYTHM = "something moves as breathing does, but too briefly or unevenly to be sure; record for longer"
UNSURE_MOVEMENT = "something changes slowly, which may be a person or drift; record for longer"
ONE_CHANGE = (
    "an echo changed once and stayed so, as when something is put down, the sensor settles or someone shifts; "
    "record again"
)
UNSURE_MOTION = (
    "something moves too fast or too unevenly for breathing to show, and may be a person; "
    "record again for 30 s or more, or give `fixed=True` if the radar stood still"
)
UNSURE_WALK = "echoes come and go at many ranges, as a walker's do; record at more frames a second, or nearer"
GASPS = (
    "an echo moves briefly now and then and comes back, as the chest of someone who gasps does; go and look"
)
FAST_RHYTHM = (
    "a faint rhythm of over 75 a minute may be an infant, a heart or a machine; record nearer or for longer"
)
CHANGING_VIBRATION = (
    "something vibrates at a changing rate, which may be a machine or an infant; record again"
)
UNEVEN_HUM = (
    "nearly every range shows one steady rhythm, which may be hum or a chest's echoes; "
    "record again at another frame rate, which moves hum but not breathing"
)
MAY_BE_GAIN = (
    "all echoes swell and fade in one rhythm, which may be the radar's gain or a chest and its multipath; "
    "record again with a fixed gain, or with a wall in view"
)
COMMON_MODE = "nearly every range changes in step, which may be hum, drift or a chest's echoes; record again"
