"""The wafer step, holds and maps. It needs only NumPy."""
