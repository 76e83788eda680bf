package sqlfault

// RowTooLarge marks the error of a row that an engine would not even receive.
type RowTooLarge struct {
	// Public is a *readonly.Error.
	Public error
}

func (e RowTooLarge) Error() string { return e.Public.Error() }

func (e RowTooLarge) Unwrap() error { return e.Public }
