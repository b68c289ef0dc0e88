"""The log format: schema, journal, HDF5 writer, reader and recovery."""
