"""Gray and Lamport's two-phase commit (the TLA+ module TwoPhase), as a model to search.

A state is one integer. Each resource manager has four bits: two for its state, one for the
transaction manager's knowledge that it has prepared, and one for its Prepared message.
"""

WORKING, PREPARED, COMMITTED, ABORTED = range(4)
KNOWN, SENT = 4, 8


def two_phase(managers, sort=False):
    """The initial state and the successor function. `sort`: managers are interchangeable."""
    shifts = range(0, 4 * managers, 4)
    # The transaction manager sends its decision as it makes it, so one bit stands for both.
    commit, abort = 1 << 4 * managers, 2 << 4 * managers
    all_known = sum(KNOWN << shift for shift in shifts)

    def successors(state):
        moves = []
        undecided = not state & (commit | abort)
        if undecided:
            moves.append(("TMAbort", state | abort))
            if state & all_known == all_known:
                moves.append(("TMCommit", state | commit))
        for shift in shifts:
            bits = state >> shift
            if bits & 3 == WORKING:
                moves.append(("RMPrepare", state | (PREPARED | SENT) << shift))
                moves.append(("RMChooseToAbort", state | ABORTED << shift))
            if undecided:
                if bits & SENT:
                    moves.append(("TMRcvPrepared", state | KNOWN << shift))
            elif state & abort:
                moves.append(("RMRcvAbortMsg", state | ABORTED << shift))
            else:
                moves.append(("RMRcvCommitMsg", state & ~(3 << shift) | COMMITTED << shift))
        return moves

    def in_order(state):
        parts = sorted(state >> shift & 15 for shift in shifts)
        ordered = sum(part << shift for part, shift in zip(parts, shifts, strict=True))
        return state & (commit | abort) | ordered

    def sorted_successors(state):
        return [(label, in_order(after)) for label, after in successors(state)]

    return 0, sorted_successors if sort else successors
