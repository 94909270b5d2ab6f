/* The kinds of fault. FAULTS is the sum of those that can happen. */

#define AGENT_CRASHES   1
#define KEEPER_CRASHES  2
#define REBOOTS         4
#define PID_REUSE       8
#define ADDRESS_REUSE   16
#define OOM_KILLS       32
#define STALE_READS     64
#define LOST_REPORTS    128
#define FAILED_STARTS   256
#define FAILED_CLEANUPS 512
#define FAILING_CHECKS  1024
#define REQUESTS        2048

#ifndef FAULTS
#define FAULTS 4095
#endif

/* From now on there is no fault, request or exit of the task's own accord. See invariants.pml. */
bool quiet;
#define MAY(fault) (!quiet && ((FAULTS) & fault))
