package readonly

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/sqlfault"
)

// A call is one query on its way through the checks.
type call struct {
	*Reader
	sql     string
	explain bool
	// arguments and claims fill the placeholders of a declared statement.
	arguments map[engine.Placeholder][]engine.Value
	claims    []parameter
	lists     []listArgument
	// adjust, if set, sees each plan before it runs.
	adjust func(*plan) error

	// The rest is what the audit log is told, also of a query that was refused.
	tokens  []engine.Token
	access  *access
	tables  []*relation
	lookups map[string]int
	// paid holds the counters that an earlier attempt has drawn on.
	paid []counter
}

// answer starts over when the catalog turns out to be old.
func (c *call) answer(ctx context.Context) (result *Result, err error) {
	c.sql = strings.TrimPrefix(c.sql, "\uFEFF")
	if trail.Active(ctx) {
		defer func() { c.note(ctx, result) }()
	}
	if tooLong := engine.CheckLength(c.sql); tooLong != "" {
		return nil, &Error{Code: CodeLimit, Message: tooLong}
	}
	if places := c.placesForSize(); places > 0 {
		leave, err := c.queue.join(callerFrom(ctx), places)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	const attempts = 4
	s := c.current.Load()
	for attempt := range attempts {
		fresh := attempt > 0 || s.needsLoad()
		if fresh {
			s, err = c.load(ctx)
			if err != nil {
				return nil, c.forModel(ctx, err)
			}
		}
		result, err := c.attempt(ctx, s)
		unknown, isUnknown := errors.AsType[unknownTable](err)
		switch {
		case err == nil:
			return result, nil
		case isUnknown && fresh:
			return nil, unknown.refusal
		case !isUnknown && !errors.Is(err, engine.ErrStale):
			return nil, c.forModel(ctx, err)
		}
	}
	return nil, errorf(CodeDatabase, "The database's schema is changing. Try again in a moment.")
}

// placesForSize returns what a large call takes in the queue besides its own place.
// However large it is, it fits an empty queue.
func (c *call) placesForSize() int {
	size := len(c.sql)
	for _, values := range c.arguments {
		for _, value := range values {
			size += len(value.Text)
		}
	}
	return min(size/bytesPerPlace, maxWaiting/4)
}

// admit checks the text before any parser sees it, and returns the SELECT in it.
func (c *call) admit(v viewpoint) (*plan, error) {
	var tooLarge string
	c.tokens, tooLarge = engine.CheckSize(c.sql, v.engine.Tokens)
	if tooLarge != "" {
		return nil, &Error{Code: CodeLimit, Message: tooLarge}
	}
	if !utf8.ValidString(c.sql) || strings.ContainsRune(c.sql, 0) {
		return nil, errorf(CodeSyntax, "The query holds a NUL or bytes that are not UTF-8. Remove them and try again.")
	}
	p := &plan{viewpoint: v, text: c.sql, tokens: c.tokens, values: maps.Clone(c.arguments), lists: c.lists}
	if c.explain {
		var err error
		p.text, err = c.explained(v.policy)
		if err != nil {
			return nil, err
		}
		p.tokens = v.engine.Tokens(p.text)
	}
	return p, nil
}

// maxTurnedAwayText is the longest query that the audit log describes if it got no
// turn. Many are turned away at the same moment, and their tokens would add up.
const maxTurnedAwayText = 4 << 10

func (c *call) attempt(ctx context.Context, s *snapshot) (*Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	v, err := s.viewpointOf(callerFrom(ctx))
	if err != nil {
		return nil, err
	}
	c.access = v.access
	ctx, cancel := context.WithTimeout(ctx, s.policy.Timeout)
	defer cancel()
	run := &execution{}
	ctx = engine.WithWaits(ctx, &run.waits)
	// Tokens take many times their text, so a query that waits for its turn has none yet.
	run.endTurn, err = c.queue.enter(ctx, v.caller, s.policy.MaxConcurrent)
	if err != nil {
		if len(c.sql) <= maxTurnedAwayText {
			c.tokens = v.engine.Tokens(c.sql)
		}
		return nil, err
	}
	run.hold()
	defer run.release()

	p, err := c.admit(v)
	if err != nil {
		return nil, err
	}
	err = p.prepare(c.claims)
	if p.tracer != nil {
		c.tables = p.tracer.relations
	}
	if err == nil && c.adjust != nil {
		err = c.adjust(p)
	}
	if err != nil {
		return nil, err
	}
	req, err := p.request(c.explain)
	if err != nil {
		return nil, err
	}
	return c.withinLimits(ctx, p, req, run)
}

// withinLimits executes a plan on the caller's lookup budget and table limits.
func (c *call) withinLimits(ctx context.Context, p *plan, req *engine.Request, e *execution) (*Result, error) {
	var due, byteLimits []payment
	for _, payment := range paymentsFor(p.charges()) {
		if payment.unit == byteUnit {
			byteLimits = append(byteLimits, payment)
		} else if !slices.Contains(c.paid, payment.counter) {
			due = append(due, payment)
		}
	}
	e.rows = collector{maxRows: p.maxRows(c.explain), maxBytes: p.policy.MaxBytes}
	if len(due)+len(byteLimits) == 0 {
		return c.execute(ctx, p, req, e)
	}
	account, queued := p.account(), e.waits.Total()
	var err error
	e.rows.maxBytes, err = account.bytesLeft(ctx, byteLimits, p.policy.MaxBytes)
	if err == nil {
		err = account.spend(ctx, due)
	}
	// The store is not at fault if the wait for a turn left it little time.
	if err != nil && ctx.Err() != nil && queued > p.policy.Timeout/2 {
		return nil, e.outOfTime(p.policy.Timeout, true)
	}
	if err != nil {
		return nil, err
	}
	for _, payment := range due {
		c.paid = append(c.paid, payment.counter)
	}
	c.lookups = p.lookups
	result, err := c.execute(ctx, p, req, e)
	if len(byteLimits) == 0 {
		return result, err
	}
	r := &reply{result: result, err: err, rowSizes: e.sizes}
	if err := account.spendBytes(ctx, byteLimits, r.size(), r.shrink); err != nil {
		return nil, err
	}
	return r.result, r.err
}

// A reply is a result or an error, on its way through the limits on bytes.
type reply struct {
	result *Result
	err    error
	// rowSizes holds the bytes of the rows up to each.
	rowSizes []int
}

func (r *reply) size() int {
	if refusal, ok := errors.AsType[*Error](r.err); ok {
		return len(refusal.Message) // an error can quote values too
	}
	if r.err != nil || r.result.RowCount == 0 {
		return 0
	}
	return r.rowSizes[r.result.RowCount-1]
}

// shrink returns what the reply costs once it is cut to the bytes that are left. If
// nothing of it fits, that is all of them: even this refusal tells of its size.
func (r *reply) shrink(left int) int {
	fitting, _ := slices.BinarySearch(r.rowSizes, left+1)
	if r.err != nil || fitting == 0 {
		r.result, r.err = nil, errorf(CodeLimit, "The caller's limit on bytes from these tables is used up. Try again later.")
		return left
	}
	r.result.Rows, r.result.RowCount, r.result.Truncated = r.result.Rows[:fitting], fitting, true
	return r.size()
}

func (c *call) execute(ctx context.Context, p *plan, req *engine.Request, e *execution) (*Result, error) {
	columns, err := e.run(ctx, p.stmt, req)
	refusal, isRefusal := errors.AsType[*Error](err)
	_, rowTooLarge := errors.AsType[sqlfault.RowTooLarge](err)
	switch {
	case errors.Is(err, engine.ErrNotEnded):
		c.logger.Warn("a SQL statement was told to stop and has not ended yet; it keeps its place in the pool until it has")
		return nil, e.outOfTime(p.policy.Timeout, false)
	case err == nil:
	case rowTooLarge && len(e.rows.result.Rows) > 0 && columns != nil:
		e.rows.result.Truncated = true
	case isRefusal && refusal.Code != CodeDatabase:
		return nil, err
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded):
		return nil, e.outOfTime(p.policy.Timeout, true)
	default:
		return nil, err
	}
	result, err := e.rows.finish(columns)
	if err != nil {
		return nil, err
	}
	result.Notices = slices.Concat(p.notices, e.notices)
	if p.restore != nil {
		for i, name := range result.Columns {
			result.Columns[i] = p.restore.Replace(name)
		}
	}
	return result, nil
}
