"""The default method: from range cells to people, their breathing and their motion.

`pipeline` (whole recordings) and `monitor` (live frames) cut the frames into segments. `verdicts` turns each segment
into an answer. `search` forms its cells and undoes the receiver's common phase and gain, and the `stages` then run on
it in this order:

1. `motion.walking` follows an echo that travels in range.
2. `breathing.strong` tests the period of each echo that moves far more than the noise.
3. `clutter` subtracts machines and the radar's own motion, and models the slow noise that is left.
4. `breathing.weak` looks for spectral peaks and slow movement above that model.
5. `motion.in_place` and `motion.gasps` look for fast change at one range.

`features` holds the measurements that all stages share, and `segment` computes each of them once. `vitals` reads a
chest's waveform, rate and pauses, and `people` merges the echoes that belong to one person.
"""
