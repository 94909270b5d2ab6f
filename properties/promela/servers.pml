/* The servers: what they want of the allocation, and what they have been told of it. */

mtype view = PLACED;     /* then STOPPED or PURGED; before it, UNPLACED */
mtype reported = NONE;   /* the status in the agent's latest report */
mtype shown = PENDING;   /* the status that they show, which is older if they have lost reports */
bool task_registered, group_registered;
bool view_due;           /* once all is quiet: the agent has yet to get the present view */

#define IS_TERMINAL(status) (status == COMPLETE || status == FAILED)

inline receive_report(status) {
  reported = status;
  shown = (view == PURGED -> shown : status)
}

inline set_registration(whose, value) {
  if
  :: whose == TASK -> task_registered = value
  :: whose == GROUP -> group_registered = value
  fi
}
