"""Decide where resources run. Every function is pure: the same input gives the same answer.

The input is a `situation.PlannerInput`, and a plan is a `Proposal`. Start reading at:

- `place` to start or recover resources, with `preemption` as its last resort, and
  `moves` to drain, migrate or repair
- `verify`, which checks a plan again before it runs
- `check`, which finds rules that contradict each other
- `balance`, which moves resources by measured load and for soft rules
- `reserve`, which counts the host failures that a pool survives

Under them, `model` compiles the rules, `layout` tracks who is where, `search` chooses the moves
and `packing` solves bin packing.
"""
