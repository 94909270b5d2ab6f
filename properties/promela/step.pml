/* Looking an event up in the table.

   A hidden variable is no part of a state, and is not restored when the search goes back. So each
   is either filled once, before the first step, or used within one d_step. */

hidden short table[TABLE_SIZE];
hidden int first_row[STATES * NAMES];     /* by state and kind of event: its position, plus 1 */
hidden byte in_alphabet[NAMES * 3 * NAMES];   /* by kind of event, field and value */
hidden int at, nth;

#define IN_ALPHABET(kind, field, value) in_alphabet[((kind) * 3 + field) * NAMES + value]
#define FITS(offset, value) (table[at + offset] == ANY || table[at + offset] == value)

#define LOAD(page, size) for (nth : 0 .. size - 1) { table[at] = page[nth]; at++ }

inline pass_row() {
  at = at + 5;
  do
  :: table[at] == END_OF_ROW -> break
  :: else -> at = at + 2
  od;
  at++
}

inline load_table() {
  at = 0;
  LOAD_PAGES;
  for (nth : 0 .. LETTERS - 1) {
    for (at : 0 .. 2) {
      IN_ALPHABET(alphabet[4 * nth], at, alphabet[4 * nth + 1 + at]) = true
    }
  }
  at = 0;
  nth = 0;
  do
  :: nth == STATES -> break
  :: nth < STATES && table[at] == END_OF_STATE -> nth++; at++
  :: else ->
    if
    :: first_row[nth * NAMES + table[at]] == 0 -> first_row[nth * NAMES + table[at]] = at + 1
    :: else
    fi;
    pass_row()
  od;
  at = 0
}

/* Moves `state` on. Leaves `at` on the first effect, or at 0 if the event changes nothing. */
inline step(state, kind, first, second, third) {
  assert(IN_ALPHABET(kind, 0, first) && IN_ALPHABET(kind, 1, second) &&
    IN_ALPHABET(kind, 2, third));
  at = first_row[state * NAMES + kind] - 1;
  do
  :: at < 0 || table[at] != kind -> at = 0; break
  :: at >= 0 && table[at] == kind && FITS(1, first) && FITS(2, second) && FITS(3, third) ->
    assert(table[at + 4] != NO_ANSWER);
    state = table[at + 4];
    at = at + 5;
    break
  :: else -> pass_row()
  od
}
