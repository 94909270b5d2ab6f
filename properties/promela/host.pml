/* The host: the part of the agent that performs acts, and answers them. It dies with the agent. */

#define MOST_ANSWERS 4
chan answers = [MOST_ANSWERS] of { mtype, mtype, mtype, mtype };

byte held = CLOSED;     /* the pidfd that is watched, and that signals go through */
byte probed = CLOSED;   /* the pidfd that a probe has opened */
byte newest_pid;
bool sweeping;
bool keeper_lost;       /* and the machine has yet to hear of it */
mtype at_address = KEEPER;   /* who answered this agent, until its first turn is over */

/* The stored identity, beside `process[].saved`. */
byte saved_pid;
bool has_saved, saved_before_reboot;

#define POST(...) post(EVENT(__VA_ARGS__))

inline post(kind, first, second, third) {
  assert(len(answers) < MOST_ANSWERS);
  answers!kind, first, second, third
}

inline save_identity(whose) {
  process[saved_pid].saved = false;
  has_saved = (whose == CHILD);
  saved_before_reboot = false;
  saved_pid = (has_saved -> newest_pid : 0);
  process[saved_pid].saved = (has_saved && process[saved_pid].newest)
}

/* Only the keeper records an exit. An agent that watches an orphan may still learn how it ended. */
inline end_process(p, how) {
  journal = (process[p].newest && !process[p].orphan -> how : journal);
  if
  :: held == p -> held = ENDED; POST(EXITED, how)
  :: else
  fi;
  probed = (probed == p -> ENDED : probed);
  free_pid(p)
}

inline fail_start() {
  if
  :: POST(START_FAILED, RECOVERABLE)
  :: POST(START_FAILED, UNRECOVERABLE)
  fi
}

inline prepare() {
  if
  :: POST(PREPARED)
  :: MAY(FAILED_STARTS) -> printf("fault: the preparation fails\n"); fail_start()
  fi
}

inline spawn() {
  cgroup = true;
  journal = AT_GATE;
  process[newest_pid].newest = false;
  if
  :: SOME_PID(IS_FREE) ->
    if
    :: IS_FREE(0) -> newest_pid = 0
    :: IS_FREE(1) -> newest_pid = 1
    fi;
    process[newest_pid].runs = GATED;
    process[newest_pid].newest = true;
    held = newest_pid;
    POST(SPAWNED)
  :: !SOME_PID(IS_FREE) -> POST(START_FAILED, RECOVERABLE)
  :: MAY(OOM_KILLS) ->
    printf("fault: the child is OOM-killed before it is known\n");
    POST(EXITED, OOM_AT_GATE)
  :: MAY(FAILED_STARTS) -> printf("fault: the fork fails\n"); POST(START_FAILED, RECOVERABLE)
  fi
}

/* A child that has died at its gate, or is about to, is told of by its pidfd. */
inline release() {
  if
  :: held < PIDS && process[held].runs == GATED && !process[held].doomed ->
    if
    :: printf("world: the program starts\n");
      judge_launch();
      process[held].runs = PROGRAM;
      journal = CODE_UNKNOWN;
      POST(LAUNCHED)
    :: !quiet ->
      printf("world: the program ends before word of its launch\n");
      judge_launch();
      if
      :: journal = CODE_0
      :: journal = CODE_1
      fi;
      free_pid(held);
      held = ENDED;
      POST(EXITED, journal)
    :: MAY(FAILED_STARTS) ->
      printf("fault: the launch fails\n");
      if
      :: journal = RECOVERABLE
      :: journal = UNRECOVERABLE
      fi;
      free_pid(held);
      held = ENDED;
      POST(START_FAILED, journal)
    fi
  :: else
  fi
}

/* A stranger is as like the saved process as Linux allows: one number differs. */
inline probe() {
  probed = (IS_FREE(saved_pid) -> CLOSED : saved_pid);
  if
  :: IS_FREE(saved_pid) ->
    printf("hazard: the probe finds nobody\n");
    POST(PROBED, NOBODY, journal, at_address)
  :: process[saved_pid].saved ->
    if
    :: at_address == KEEPER -> printf("hazard: the probe finds the task and its keeper\n")
    :: else -> printf("hazard: the probe finds the task without its keeper\n")
    fi;
    POST(PROBED, SAME_PROCESS, journal, at_address)
  :: else ->
    if
    :: at_address == KEEPER -> printf("hazard: a stranger has the PID\n")
    :: at_address == NOBODY -> printf("hazard: a stranger has the PID, and nobody the address\n")
    :: at_address == STRANGER -> printf("hazard: strangers have the PID and the address\n")
    fi;
    if
    :: saved_before_reboot ->
      printf("hazard: only the boot differs\n");
      POST(PROBED, OTHER_BOOT, journal, at_address)
    :: !saved_before_reboot ->
      printf("hazard: only the start time differs\n");
      POST(PROBED, OTHER_START, journal, at_address)
    :: !saved_before_reboot ->
      printf("hazard: only the inode differs\n");
      POST(PROBED, OTHER_INODE, journal, at_address)
    fi
  fi
}

inline adopt() {
  if
  :: probed == ENDED ->
    printf("hazard: the process has ended since the probe\n");
    held = ENDED;
    POST(EXITED, journal)
  :: probed < PIDS -> held = probed
  :: probed == CLOSED
  fi;
  probed = CLOSED
}

/* A program may ignore any signal but SIGKILL. One that obeys is one that exits by itself. */
inline send_signal(name) {
  if
  :: held < PIDS && name == SIGKILL ->
    printf("hazard: SIGKILL reaches a process\n");
    judge_signal(held);
    process[held].doomed = true
  :: held < PIDS && name != SIGKILL ->
    printf("hazard: another signal reaches a process\n");
    judge_signal(held)
  :: else -> printf("hazard: a signal finds no process\n")
  fi
}

inline sweep() {
  held = CLOSED;
  probed = CLOSED;
  sweeping = true;
  EACH_PID(kill_member)
}

inline finish_sweep() {
  sweeping = false;
  cgroup = false;
  journal = AT_GATE;
  newest_pid = 0;
  POST(SWEPT)
}

inline remove_directory() {
  if
  :: POST(REMOVED)
  :: MAY(FAILED_CLEANUPS) -> printf("fault: the removal fails\n"); POST(REMOVAL_FAILED)
  fi
}

inline lose_host() {
  do
  :: answers?_, _, _, _
  :: empty(answers) -> break
  od;
  held = CLOSED;
  probed = CLOSED;
  sweeping = false;
  keeper_lost = false;
  at_address = KEEPER;
  EACH_PID(close_gate)
}
