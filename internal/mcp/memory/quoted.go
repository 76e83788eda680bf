package memory

import (
	"context"
	"strings"
)

// quoted is for JSON that arrives inside strings, which no share of a request has
// counted. It is apart from the process's allowance, where the holders of shares
// would wait for each other.
var quoted = NewAllowance(processBytes)

// ReserveForQuotedJSON waits for the memory that the strings in arguments would take
// if they were decoded as JSON. The round keeps it until it ends.
func ReserveForQuotedJSON(ctx context.Context, arguments map[string]any) error {
	r, inRound := ctx.Value(roundKey{}).(*round)
	bytes := forQuoted(arguments)
	if !inRound || bytes <= smallBytes {
		return nil
	}
	replace(&r.quoted, nil) // a round that parses again must not wait for itself
	share, err := quoted.Reserve(ctx, r.caller, bytes, Patience)
	replace(&r.quoted, share)
	return err
}

// forQuoted counts punctuation and not values, which also covers strings within strings.
func forQuoted(value any) (bytes int64) {
	const perObject, perValue = 450, 112
	switch v := value.(type) {
	case string:
		v = strings.TrimSpace(v)
		if strings.HasPrefix(v, "[") || strings.HasPrefix(v, "{") {
			escapes := strings.Count(v, `\u00`) // one may spell a brace
			return int64(perObject*(strings.Count(v, "{")+escapes) + perValue*(strings.Count(v, ",")+strings.Count(v, "[")))
		}
	case []any:
		for _, item := range v {
			bytes += forQuoted(item)
		}
	case map[string]any:
		for _, member := range v {
			bytes += forQuoted(member)
		}
	}
	return bytes
}
