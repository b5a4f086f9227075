"""The columns of the tables that the kernels read. An address is 0 where there is nothing."""

from walkwise._engine.schedule import Kind

VISIT, COPY, ACTIVATION, LINEAR, SCALE, COLUMNS, ROWS, FINISH, BIAS = map(int, Kind)

# `steps` has a row for each step of the program.
(
    HEIGHT,
    WIDTH,
    DEPTH,
    OWNER,  # the address of each row's node
    DATA,  # of the input, the activations, the weights, the factors or the bias
    BEFORE,  # of what an activation was given
    SOURCE,  # of the source of each entry of a sparse map
    TARGET,
    ENTRIES,  # their number; of a factor or a bias, its rows
    GROUPS,  # the columns of a factor
    SPARSE,  # whether it is a map over rows
    # Filled in by kernels:
    PAD,  # the width, rounded up to whole vectors
    SHARES,  # an activation's, as a buffer
    STARTS,  # where the entries of each target begin in the next two
    SENDERS,  # the sources by target, in order where there are many
    ORDER,  # the numbers of those entries; kept only if they have weights
    OWNED,  # the starts of each node's rows, then those rows; none if row i is node i
    IN_RUNS,  # whether a map over columns moves whole vectors
    STEP_FIELDS,
) = range(19)
GIVEN_FIELDS = PAD

# `links` has a row for each link. A buffer is [rows, channels, padded width], and zero in the
# padding. Its channels come in pairs: signed and magnitude, and then bias and BatchNorm's shift.
(
    KIND,
    STEP,
    READ_STEP,  # the step whose shape the buffer has
    READ_SLOT,  # buffers that are never needed together share a slot
    READ_PLACE,
    READ_PAIRS,
    WRITE_STEP,
    WRITE_SLOT,
    WRITE_PLACE,
    WRITE_PAIRS,
    FRESH,  # whether this link is the first to write there
    PAIR,  # the channel that a bias is added to
    END,  # the link after this one's stage
    # Filled in by kernels:
    READ,  # an address; for a question, a place in `marks`
    WRITE,
    LINK_FIELDS,
) = range(16)

# Where a buffer is: one row for each thread, in memory that the pass frees, in memory that it
# returns, or nowhere, as it is the input or the activations themselves.
PRIVATE, TEMPORARY, KEPT, EMITTED = range(4)

# The first entries of `marks`. The status of each node follows, and then the nodes of the set.
TOP, LIMIT, FULL, NODES, ALL_NODES, HOPS, ABSOLUTE, STATUS = range(8)
OUTSIDE, INSIDE, VIRTUAL = range(3)

# A row with more entries is searched for the nodes of a set, and not scanned.
HUB = 24
