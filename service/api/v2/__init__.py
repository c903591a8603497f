"""The Open Inference Protocol (V2) over REST, as KServe and Triton clients speak it."""
