/* The invariants of the five reports. They read the kernel, the servers and what the agent has
   recorded, and never the machine's state. */

bool accepted;   /* the node has taken the allocation on */
bool finished;   /* it has recorded that the allocation is complete or has failed */

/* Each is true for the one step in which it happens. */
bool foreign_kill, resurrection, ghost_event;

inline begin_step() {
  foreign_kill = false;
  resurrection = false;
  ghost_event = false
}

/* A signal reaches only a process that was started for the task it is meant for. */
#define NO_FOREIGN_KILL ([] !foreign_kill)

inline judge_signal(p) {
  foreign_kill = !IS_OURS(p)
}

/* Once a task is reported dead, none of its processes, cgroups or registrations remains.
   With one task, that is when its allocation is reported complete or failed. */
#define REMAINS (SOME_PID(IS_OURS) || cgroup || task_registered || group_registered)
#define NO_LEAK ([] !(IS_TERMINAL(reported) && REMAINS))

/* A finished allocation never runs again. */
#define NO_RESURRECTION ([] !resurrection)

inline judge_launch() {
  resurrection = finished
}

/* A finished allocation gets no further event, signal or delay. */
#define NO_GHOST_EVENTS ([] !ghost_event)

inline judge_effect(kind) {
  ghost_event = ghost_event ||
    finished && (kind == NOTE || kind == SIGNAL || kind == ARM || kind == COUNTDOWN)
}

/* Liveness assumes that the world goes quiet, which it can do in any state. After that only steps
   that must happen are left, and no fairness among them is assumed: a run breaks the invariant if
   it ends, or goes round a cycle, with the obligation open. */
#define IN_THE_END_NOT(obligation) ([] <> !(quiet && obligation))

/* A task whose process is gone stops being reported as running. */
#define PHANTOM ((reported == RUNNING || shown == RUNNING) && !SOME_PID(IS_PROGRAM))
#define NO_PHANTOM IN_THE_END_NOT(PHANTOM)

/* A requested stop ends: no process of the task is left, and the node has said so. Of a purged
   allocation that it never took on, the node has nothing to say. */
#define END_UNTOLD ((view == STOPPED || accepted) && !IS_TERMINAL(reported))
#define STOP_OWED (view != PLACED && (SOME_PID(IS_OURS) || END_UNTOLD))
#define STOP_COMPLETES IN_THE_END_NOT(STOP_OWED)

ltl all {
  NO_FOREIGN_KILL && NO_LEAK && NO_RESURRECTION && NO_GHOST_EVENTS && NO_PHANTOM && STOP_COMPLETES
}
ltl no_foreign_kill { NO_FOREIGN_KILL }
ltl no_leak { NO_LEAK }
ltl no_resurrection { NO_RESURRECTION }
ltl no_ghost_events { NO_GHOST_EVENTS }
ltl no_phantom { NO_PHANTOM }
ltl stop_completes { STOP_COMPLETES }
