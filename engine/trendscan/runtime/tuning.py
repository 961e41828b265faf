"""Constants that change how fast an answer comes, and never the answer."""

# Tiles and tasks.
CPU_TILE_BYTES = 2**22  # about what a core's caches hold
GPU_TILE_SHARE = 16  # of the device's memory: leaves room for temporaries and tiles in flight
GPU_TILES_IN_FLIGHT = 3  # one arriving, one at work and one leaving
WORTH_A_GPU = 2**28  # of a job's `work`, below which a CPU finishes within milliseconds
MOST_GPU_STEPS = 4000  # turns of a program's loops, each of which launches up to a dozen kernels
TILES_PER_CALL = 8  # on a CPU, where a call costs a fifth of a tile
SHARING_TILES_PER_CALL = 32  # where each call first does work that all its tiles share
TILES_PER_TASK = 64  # for a cluster or a checkpoint, where each task costs milliseconds
BACKLOG = 256  # tasks that a cluster is given at once, so that an adaptive one sees cause to grow
FEWEST_TASKS = 16  # so that a modest job still spreads out, and resumes part of the way
WORTH_FITTING = 32  # tiles that must repeat some padding before trimming it repays a program
UNOPTIMISED_TILES, UNOPTIMISED_NUMBERS = 12, 8192  # below both, optimising costs more than it saves
MANY_SERIES = 64  # from which fine padding and a shared design repay a program of their own
MODEST_SERIES, MODEST_LENGTH = 512, 256  # up to which padding costs less than more programs

# Blocks, and what the host holds at once.
BLOCK_FLOATS, BLOCK_RESULT_FLOATS = 2**19, 2**24  # in and out: enough for a few tasks a core
GPU_BLOCK_FLOATS = 2**22  # enough to fill a GPU, while other cores prepare the next blocks
BLOCKS_IN_FLIGHT = 8  # beyond which the interpreter's lock, not the cores, sets the pace
RETURNED_FLOATS = 2**21  # of replicates' summaries, so that memory does not grow with their count
MAX_CROSSED = 64  # series and settings of a zip that are crossed, which is cheaper than splitting

# Regression.
NODE_FLOATS = 2**21  # that one series holds at once; further nodes are worked through in turn
SHARING_FLOATS = 2**23  # that one series' prior scales may hold, so as to share its fits
NARROW_TURN = 16  # nodes, below which a scan is mostly overhead; worth up to 8 times the memory
WHOLE_RULE_LENGTH = 2000  # values, beyond which finding the nodes that matter beats using all
SLOPE_ROWS = 1024  # whose likelihoods, of 4,096 cells each, are on the host at once
KEPT_MASSES = 2**24  # of priors on rate grids, which many series share
SELECTED_FLOATS = 2**16  # of the rows whose Sen's slopes a thread finds at once

# Grids.
PRIORS_PER_TILE = 256  # wide enough for a matrix product to run at full speed
LIKELIHOOD_FLOATS = 2**18  # of a tile's rows on a grid, which that product reads from the cache
DETECTION_TABLE = 2**25  # states times priors that the host holds at once
MESSAGE_FLOATS = 2**23  # of `track`'s backward messages that the host holds at once
WORTH_BANDING = 2**24  # cell updates; smaller jobs finish before more programs would compile
MAX_SHIFTS = 32  # a walk's reach in cells up to which adding shifted copies beats a product
BAND_CELLS = 32  # rows in each product of a banded walk
LONG_GRID = 192  # cells from which a walk's band can beat its whole matrix
FULL_MATRIX_COLUMNS = 8  # that must share a whole matrix, for it to beat a band as wide

# Power.
SETTINGS_PER_TILE = 32  # enough to share the cost of drawing the shocks
WORTH_A_SPAN = 1.5e7  # padded values that take as long as one compilation

# Segments.
SURVEY_LANES, SEGMENT_LANES = 16, 4  # of a short record, in a tile that stays in a core's cache
