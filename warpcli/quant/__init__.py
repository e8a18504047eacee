"""8-bit number formats as data, and block quantization."""
