"""From a tape to a program: freeze, prune, follow the node axis, place rows, assign depth."""
