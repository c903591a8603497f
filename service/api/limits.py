"""What one request may ask for. docs/api.md states them."""

MAX_CHIP_BODY = 2**20
MAX_BATCH_BODY = 64 * 2**20
MAX_BUFFERED_BODIES = 512 * 2**20  # all together, in one worker
MAX_HEADERS = 64 * 2**10
MAX_CHIPS = 100_000
MAX_SCORES = 32_000_000  # chips times the model's known tests, sent or not: 256 MB
MAX_TENSORS = 10_000
MAX_TENSOR_VALUES = 8_000_000
MAX_RESOLUTION = 500
MAX_IDENTIFIER = 128
MAX_PAGE = 1_000
MAX_CONNECTIONS = 10_000  # to one worker
MAX_PIPELINED = 128  # requests waiting on one connection

STALL_SECONDS = 10  # of silence in the middle of a request
REQUEST_SECONDS = 120  # for a whole request to arrive
IDLE_SECONDS = 620  # between requests: longer than load balancers keep their side open
# For a child process to do a job: some ten times what it needs on an idle core.
BATCH_SECONDS, BATCH_SECONDS_PER_MIB = 15, 1
QUERY_SECONDS = 300
