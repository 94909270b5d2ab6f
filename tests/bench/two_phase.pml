/* The two-phase commit of support/two_phase.py, with the same states and edges: `spin -DN=8 -a`.
   Each move is one d_step, so that no process has a program counter to add states. */

#define WORKING   0
#define PREPARED  1
#define COMMITTED 2
#define ABORTED   3

byte rm[N], known[N], sent[N];
byte unknown = N;
bool committing, aborting;

#define undecided (!committing && !aborting)

active [N] proctype resource_manager() {
    do
    :: d_step { rm[_pid] == WORKING -> rm[_pid] = PREPARED; sent[_pid] = 1 }
    :: d_step { rm[_pid] == WORKING -> rm[_pid] = ABORTED }
    :: d_step { undecided && sent[_pid] -> unknown = unknown - 1 + known[_pid]; known[_pid] = 1 }
    :: d_step { aborting -> rm[_pid] = ABORTED }
    :: d_step { committing -> rm[_pid] = COMMITTED }
    od
}

active proctype transaction_manager() {
    do
    :: d_step { undecided -> aborting = true }
    :: d_step { undecided && unknown == 0 -> committing = true }
    od
}
