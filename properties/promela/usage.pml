/* allocward's machine for an allocation of one $TASK task, in a world of faults.

   Save this as model.pml, and check all six invariants:

     spin -a model.pml
     gcc -DNOREDUCE -o pan pan.c
     ./pan -a -m1000000 -N all

   They hold if pan prints "errors: 0", and neither "max search depth too small" nor "Search not
   completed". To check one of them, give -N its name: no_foreign_kill, no_leak, no_resurrection,
   no_ghost_events, no_phantom or stop_completes. After an error, this tells the run:

     spin -t -T -B model.pml

   Every fault can happen any number of times. To allow only some, name them, to `spin -t` too:

     spin -a -DFAULTS=REBOOTS+PID_REUSE model.pml
*/
