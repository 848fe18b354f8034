"""Private. Salt's side of things: settings in; results, events, cache and keys out."""
