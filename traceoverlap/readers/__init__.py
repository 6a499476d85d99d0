"""From a file to a `Trace`. Each format has a folder; the modules beside them are what the formats share."""
