/* Every step that can come next. Each printf marks a fault, a hazard or a step: a trail tells
   them, and pan lists under "unreached" those that the search never came to. */

/* The process that ends in this step, and how. */
byte ending = CLOSED;
mtype ending_how;

#define WHEN(condition, text) if :: condition -> printf(text) :: else fi

inline fire(name) {
  timers = timers & ~TIMER(name);
  RAISE(name)
}

inline show_view(which, status) {
  if
  :: which == PLACED || which == STOPPED -> RAISE(COPY, which, status)
  :: else -> RAISE(ABSENT, which)
  fi
}

#define IS_DOOMED(p) process[p].doomed
#define IS_SET(name) (timers & TIMER(name))
#define CHOOSE_PID(test) if :: test(0) -> ending = 0 :: test(1) -> ending = 1 fi

/* The steps that must happen in the end. */
inline progress() {
  if
  :: !agent_lives -> printf("world: the agent starts\n"); start_agent()
  :: agent_lives && len(acts) > 0 -> acts?act, detail; perform()
  :: IDLE && len(answers) > 0 -> answers?event, field_1, field_2, field_3
  :: IDLE && keeper_lost ->
    WHEN(SOME_PID(IS_PROGRAM), "hazard: the task has outlived its keeper\n");
    keeper_lost = false;
    RAISE(KEEPER_LOST)
  :: IDLE && timers != 0 ->
    if
    :: IS_SET(BACKOFF_OVER) -> fire(BACKOFF_OVER)
    :: IS_SET(WINDOW_OVER) -> fire(WINDOW_OVER)
    :: IS_SET(DELAY_OVER) -> fire(DELAY_OVER)
    :: IS_SET(KILL_TIMEOUT) -> fire(KILL_TIMEOUT)
    :: IS_SET(GROUP_DELAY_OVER) -> fire(GROUP_DELAY_OVER)
    fi
  :: IDLE && (!quiet || view_due) -> view_due = false; show_view(view, shown)
  :: SOME_PID(IS_DOOMED) ->
    CHOOSE_PID(IS_DOOMED);
    printf("world: the doomed process %d dies\n", ending);
    ending_how = (process[ending].runs == GATED -> AT_GATE : CODE_1)
  :: sweeping && !SOME_PID(IS_OURS) -> printf("world: the sweep ends\n"); finish_sweep()
  fi
}

/* What people and the task may do, or may not. */
inline choice() {
  if
  :: SOME_PID(IS_PROGRAM) ->
    CHOOSE_PID(IS_PROGRAM);
    if
    :: ending_how = CODE_0
    :: ending_how = CODE_1
    :: process[ending].orphan -> ending_how = CODE_UNKNOWN
    fi;
    printf("world: the program exits: %e\n", ending_how)
  :: view == PLACED -> printf("world: the servers stop the allocation\n"); view = STOPPED
  :: view != PURGED -> printf("world: the servers purge it\n"); view = PURGED; shown = PENDING
  :: IDLE ->
    WHEN(finished, "hazard: a finished allocation is collected\n");
    RAISE(COLLECT)
  :: IDLE && MAY(REQUESTS) -> printf("world: an operator asks for a restart\n"); RAISE(RESTART)
  :: IDLE && MAY(REQUESTS) -> printf("world: an operator sends a signal\n"); RAISE(SIGNAL)
  :: PHANTOM || STOP_OWED ->
    printf("world: all is quiet from now on\n");
    WHEN(PHANTOM, "hazard: a task that is gone is shown as running\n");
    WHEN(STOP_OWED && SOME_PID(IS_PROGRAM), "hazard: a task runs that must stop\n");
    quiet = true;
    view_due = true
  fi
}

inline fault() {
  if
  :: MAY(AGENT_CRASHES) && agent_lives ->
    printf("fault: the agent crashes\n");
    WHEN(len(acts) > 0, "hazard: acts are lost\n");
    d_step { lose_agent() }
  :: MAY(KEEPER_CRASHES) && keeper_lives ->
    printf("fault: the keeper crashes\n");
    EACH_PID(close_gate);
    EACH_PID(lose_parent);
    keeper_lost = agent_lives;
    keeper_lives = agent_lives   /* A living agent starts another. */
  :: MAY(REBOOTS) ->
    printf("fault: the machine reboots\n");
    d_step {
      lose_agent();
      EACH_PID(free_pid);
      cgroup = false;
      keeper_lives = false;
      address_taken = false;
      saved_before_reboot = has_saved
    }
  /* One stranger at a time, so that a fork finds a PID unless the task has leaked a process. */
  :: MAY(PID_REUSE) && !SOME_PID(IS_FOREIGN) && SOME_PID(IS_FREE) ->
    printf("fault: a stranger takes a PID\n");
    if
    :: IS_FREE(0) -> process[0].runs = FOREIGN
    :: IS_FREE(1) -> process[1].runs = FOREIGN
    fi
  :: MAY(PID_REUSE) && SOME_PID(IS_FOREIGN) ->
    printf("world: the stranger exits\n");
    CHOOSE_PID(IS_FOREIGN);
    ending_how = CODE_UNKNOWN
  :: MAY(ADDRESS_REUSE) && !keeper_lives && !address_taken ->
    printf("fault: a stranger takes the keeper's address\n");
    address_taken = true
  :: MAY(OOM_KILLS) && SOME_PID(IS_OURS) ->
    CHOOSE_PID(IS_OURS);
    if
    :: IS_PROGRAM(ending) -> printf("fault: the program is OOM-killed\n"); ending_how = OOM_KILLED
    :: else -> printf("fault: the child is OOM-killed at its gate\n"); ending_how = OOM_AT_GATE
    fi
  :: MAY(STALE_READS) && IDLE ->
    printf("fault: a server shows an old view\n");
    if
    :: RAISE(ABSENT, UNPLACED)
    :: RAISE(COPY, PLACED, PENDING);
      WHEN(finished, "hazard: a finished allocation is shown as pending and wanted\n")
    :: reported != NONE -> RAISE(COPY, PLACED, RUNNING)
    :: IS_TERMINAL(reported) -> RAISE(COPY, PLACED, reported)
    :: view != PLACED -> RAISE(COPY, STOPPED, PENDING)
    :: view != PLACED && reported != NONE -> RAISE(COPY, STOPPED, RUNNING)
    :: view != PLACED && IS_TERMINAL(reported) -> RAISE(COPY, STOPPED, reported)
    fi
  :: MAY(LOST_REPORTS) && shown != PENDING ->
    printf("fault: the servers lose reports\n");
    if
    :: shown = PENDING
    :: IS_TERMINAL(shown) -> printf("hazard: they take it for running again\n"); shown = RUNNING
    fi
  :: MAY(FAILING_CHECKS) && IDLE -> printf("fault: a check fails\n"); RAISE(UNHEALTHY)
  :: MAY(FAILED_CLEANUPS) && sweeping ->
    printf("fault: the sweep fails\n");
    sweeping = false;
    POST(SWEEP_FAILED)
  fi
}

inline end_step() {
  if
  :: ending != CLOSED ->
    end_process(ending, ending_how);
    ending = CLOSED;
    ending_how = 0
  :: else
  fi;
  if
  :: event != 0 -> commit()
  :: else
  fi;
  if
  :: IDLE -> end_turn()
  :: else
  fi
}

active proctype world() {
  d_step { load_table() };
  do
  :: atomic {
      begin_step();
      if
      :: progress()
      :: !quiet -> if :: choice() :: fault() :: else fi
      :: else   /* Nothing is left to happen, and the run stays as it is for ever. */
      fi;
      d_step { end_step() }
    }
  od
}
