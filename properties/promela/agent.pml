/* The agent: it commits the next state with its records, and then performs the acts one by one.
   Anything can happen between two acts. */

bool agent_lives;
short stored;             /* the machine's state */
byte timers;              /* those that are stored. There is no clock: each can fire at any time */
byte unsaved_timers;      /* countdowns, which are stored only after the turn's last act */
chan acts = [MOST_EFFECTS] of { mtype, mtype };

#define IDLE (agent_lives && len(acts) == 0)
#define TIMER(name) (name == BACKOFF_OVER -> 1 : (name == WINDOW_OVER -> 2 : \
  (name == DELAY_OVER -> 4 : (name == KILL_TIMEOUT -> 8 : (name == GROUP_DELAY_OVER -> 16 : 0)))))

/* The event of this step and the act of this step. They are cleared at its end. */
mtype event, field_1, field_2, field_3;
mtype act, detail;

#define RAISE(...) raise_event(EVENT(__VA_ARGS__))

inline raise_event(kind, first, second, third) {
  event = kind;
  field_1 = first;
  field_2 = second;
  field_3 = third
}

inline set_timer(set, name) {
  assert(TIMER(name) != 0);
  set = set | TIMER(name)
}

inline store_record(kind, what) {
  judge_effect(kind);
  if
  :: kind == SAVE -> save_identity(what)
  :: kind == ARM -> set_timer(timers, what)
  :: kind == DISARM -> timers = timers & ~TIMER(what)
  :: kind == ACCEPT -> accepted = true
  :: kind == BURY -> timers = 0
  :: kind == NOTE -> printf("agent: records %e\n", what)
  :: else -> assert(false)
  fi
}

hidden byte finishes;

inline commit() {
  printf("agent: takes %e %e %e %e in state %d\n", event, field_1, field_2, field_3, stored);
  step(stored, event, field_1, field_2, field_3);
  finishes = false;
  do
  :: at == 0 || table[at] == END_OF_ROW -> break
  :: else ->
    if
    :: IS_RECORD(table[at]) -> store_record(table[at], table[at + 1])
    :: else -> acts!table[at], table[at + 1]
    fi;
    finishes = finishes || table[at] == REPORT && IS_TERMINAL(table[at + 1]);
    at = at + 2
  od;
  /* Only now, since the commit that finishes it records its last events. */
  finished = finished || finishes;
  RAISE(0, 0, 0, 0)
}

inline perform() {
  printf("agent: performs %e %e\n", act, detail);
  judge_effect(act);
  if
  :: act == REPORT -> receive_report(detail)
  :: act == REGISTER -> set_registration(detail, true)
  :: act == DEREGISTER -> set_registration(detail, false)
  :: act == AWAIT_PREVIOUS -> POST(CLEARED)
  :: act == PREPARE -> prepare()
  :: act == SPAWN -> spawn()
  :: act == RELEASE -> release()
  :: act == PROBE -> probe()
  :: act == ADOPT -> adopt()
  :: act == SIGNAL -> send_signal(detail)
  :: act == COUNTDOWN -> set_timer(unsaved_timers, detail)
  :: act == SWEEP -> sweep()
  :: act == REMOVE -> remove_directory()
  :: act == RETIRE
  :: else -> assert(false)   /* This world has no such act. */
  fi;
  act = 0;
  detail = 0
}

inline end_turn() {
  timers = timers | unsaved_timers;
  unsaved_timers = 0;
  at_address = KEEPER
}

/* It starts a keeper if none answers. That one takes a new address if the old one is taken. */
inline start_agent() {
  agent_lives = true;
  at_address = (keeper_lives -> KEEPER : (address_taken -> STRANGER : NOBODY));
  keeper_lives = true;
  address_taken = false;
  RAISE(RESTORE)
}

inline lose_agent() {
  agent_lives = false;
  unsaved_timers = 0;
  do
  :: acts?_, _
  :: empty(acts) -> break
  od;
  lose_host()
}
