"""What is too large to take in. docs/safety.md and docs/imports.md list these."""

MAX_PIXELS = 250_000_000
MAX_ANIMATED_PIXELS = 20_000_000_000  # of all frames together
MAX_SECONDS = 48 * 3600
MAX_FILE_BYTES = 200 * 10**9
MAX_DOWNLOAD_BYTES = 4 << 30
MAX_DECODER_BYTES = 8 << 30

MAX_TEXT_CHARACTERS = 10_000_000
MAX_QUERY_CHARACTERS = 100_000
MAX_NAME_CHARACTERS = 4096
MAX_DOCUMENT_BYTES = 256 * 10**6
MAX_BENCHMARK_BYTES = 4 * 10**9
MAX_LINE_CHARACTERS = 100_000_000
MAX_NESTING = 100
MAX_SERVED = 1000  # results in one HTTP reply

MAX_EXPORT_BYTES = 2 * 10**9
MAX_EXPANSION = 100  # what is unpacked from a zip, over the zip's size
MIN_EXPANDED_BYTES = 100 * 10**6  # which any zip may unpack to
