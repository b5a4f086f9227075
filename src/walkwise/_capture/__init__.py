"""One run of the model, recorded as a tape. Only this package uses private torch API."""
