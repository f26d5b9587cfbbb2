"""Entries, the rulebook, the state of memory, and the offline verifier. Nothing here does I/O.

To audit the verifier, read `receipt`, `evidence` and `judge`; all three get their facts from `proofs`.
"""
