package sqlite

import (
	"crypto/sha256"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"modernc.org/sqlite"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// maskFunction(mask, salt number, text) is the Go function behind the masks.
// Only a rewritten statement may call it.
const maskFunction = "mcpguard_mask"

var emailAddress = regexp.MustCompile(`^(?:` + engine.EmailPattern + `)$`)

// masks keeps the salts, so that a statement need only hold a salt's number.
type masks struct {
	mu    sync.RWMutex
	salts []string
}

func (m *masks) register(drv *sqlite.Driver) error {
	return drv.RegisterDeterministicScalarFunction(maskFunction, 3, m.call)
}

func (m *masks) saltNumber(salt string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.salts, salt) {
		m.salts = append(m.salts, salt)
	}
	return slices.Index(m.salts, salt)
}

func maskSQL(column string, mask engine.Mask, saltNumber int) string {
	if mask == engine.Redact {
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN '%s' END", column, engine.Redacted)
	}
	return fmt.Sprintf("%s('%s', %d, CAST(%s AS TEXT))", maskFunction, mask, saltNumber, column)
}

func (m *masks) call(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	text, ok := args[2].(string)
	if !ok {
		return nil, nil
	}
	switch args[0] {
	case string(engine.Email):
		return maskEmail(text), nil
	case string(engine.Partial):
		return maskPartial(text), nil
	case string(engine.Hash):
		m.mu.RLock()
		defer m.mu.RUnlock()
		if n, ok := args[1].(int64); ok && 0 <= n && n < int64(len(m.salts)) {
			sum := sha256.Sum256([]byte(m.salts[n] + ":" + text))
			return hex.EncodeToString(sum[:]), nil
		}
	}
	return nil, errors.New("unknown mask")
}

func maskEmail(text string) string {
	if !emailAddress.MatchString(text) {
		return engine.Redacted
	}
	first, _ := utf8.DecodeRuneInString(text)
	return string(first) + "***" + text[strings.IndexByte(text, '@'):]
}

func maskPartial(text string) string {
	chars := []rune(text)
	if len(chars) <= 4 {
		return strings.Repeat("*", len(chars))
	}
	return string(chars[:2]) + "***" + string(chars[len(chars)-2:])
}
