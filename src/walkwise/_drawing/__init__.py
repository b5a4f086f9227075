"""Pictures and pages from plain arrays. A `Scene` says what to show, and a `Stage` says where."""
