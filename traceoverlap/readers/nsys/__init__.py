"""Reading and scrubbing the SQLite exports of Nsight Systems. No other folder knows their tables.

How an export is interpreted:

- Calls and operations are joined on process and correlation id, because every process counts ids for itself.
- Of overlapping rows with one correlation id, the innermost runtime row is the call. A driver call inside it is part
  of it; one that loads a module is kept in `overheads`. ``cuKernelGetName`` rows are the profiler's, and are left out.
- A wait on an event is bound to the record with the same ``eventSyncId``, or else to the event's latest earlier record.
- The legacy default stream is the one that the export names for the context, or else that of the synchronous copies,
  or else stream 7. A per-thread default stream is a blocking stream.
- A device id is the CUDA ordinal in its process.
- In an export of up to 16 MB, a table's pages are checked before it is read. In a larger one, a lost page is noticed,
  but damage to part of a page may not be.
"""
