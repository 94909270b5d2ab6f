/* The kernel and the keeper: what is true of processes, whatever the agent believes. */

/* Each PID is free, or has one of these. Two let a restart meet a leftover or a stranger. */
#define PIDS 2   /* The macros below name both. */
#define FREE    0
#define GATED   1   /* a child of the keeper that has not run the task's program yet */
#define PROGRAM 2
#define FOREIGN 3

typedef Process {
  unsigned runs : 2;
  bool doomed;    /* it has had SIGKILL, or its gate has closed: it must die, but not at once */
  bool orphan;    /* its keeper has died, so nobody records its exit */
  bool newest;    /* it is the latest child, which SPAWNED and the keeper's journal tell of */
  bool saved      /* its identity is the stored one, which no later owner of its PID has */
};
Process process[PIDS];

#define IS_OURS(p) (process[p].runs == GATED || process[p].runs == PROGRAM)
#define SOME_PID(test) (test(0) || test(1))
#define IS_FREE(p) (process[p].runs == FREE)
#define IS_FOREIGN(p) (process[p].runs == FOREIGN)
#define IS_PROGRAM(p) (process[p].runs == PROGRAM)
#define EACH_PID(action) action(0); action(1)

/* The task's cgroup. It stands for the descendants too, which may last as long as it does. */
bool cgroup;

bool keeper_lives;
bool address_taken;        /* a stranger listens where the dead keeper did */
mtype journal = AT_GATE;   /* of the latest child: how far it came, or how it ended */

/* A pidfd is a PID while that very process lives. It never follows the number to a new owner. */
#define ENDED  PIDS
#define CLOSED (PIDS + 1)

inline free_pid(p) {
  process[p].runs = FREE;
  process[p].doomed = false;
  process[p].orphan = false;
  process[p].newest = false;
  process[p].saved = false
}

inline close_gate(p) {
  process[p].doomed = process[p].doomed || process[p].runs == GATED
}

inline lose_parent(p) {
  process[p].orphan = IS_OURS(p)
}

inline kill_member(p) {
  process[p].doomed = process[p].doomed || IS_OURS(p)
}
