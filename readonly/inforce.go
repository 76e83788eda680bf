package readonly

// Policy returns a copy of the policy in force, with its defaults filled in. It
// names closed tables and hidden columns, so a model gets [Reader.Summary] instead.
func (r *Reader) Policy() Policy { return r.current.Load().policy.settled() }
