package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// saltVariable holds the salt and a colon. Errors and plans print a literal or
// a parameter, but only the name of a variable.
const saltVariable = "@mcpguard_salt"

// maxRandomBytes is the most that one call of RANDOM_BYTES gives.
const maxRandomBytes = 1024

// sendSalt sets saltVariable without showing the salt to the server's logs, which
// record statements and parameters but no results. The server draws a one-time
// pad and returns it, and the salt travels XORed with that.
func (s *session) sendSalt(ctx context.Context, salt string) error {
	secret := []byte(salt + ":")
	pad, err := s.drawPad(ctx, len(secret))
	if err != nil {
		return err
	}
	terms := make([]string, len(secret))
	for i, b := range secret {
		terms[i] = fmt.Sprintf("ORD(SUBSTRING(%s, %d, 1)) ^ %d", saltVariable, i+1, b^pad[i])
	}
	return s.exec(ctx, "SET "+saltVariable+" = CHAR("+strings.Join(terms, ", ")+")")
}

// drawPad leaves at least n bytes in saltVariable, and returns them. MariaDB has
// RANDOM_BYTES from 10.10; before that the pad is all zeros and hides nothing.
func (s *session) drawPad(ctx context.Context, n int) (pad []byte, err error) {
	random := fmt.Sprintf("RANDOM_BYTES(%d), ", min(n, maxRandomBytes))
	random = strings.Repeat(random, 1+n/maxRandomBytes)
	if s.server.mariaDB {
		random = "/*M!101000 " + random + "*/ "
	}
	if err := s.exec(ctx, fmt.Sprintf("SET %s = CONCAT(%sREPEAT(x'00', %d))", saltVariable, random, n)); err != nil {
		return nil, err
	}
	if err := s.each(ctx, "SELECT "+saltVariable, func(r row) { pad = []byte(r.text(0)) }); err != nil {
		return nil, err
	}
	if len(pad) < n {
		return nil, errors.New("the session lost its variable")
	}
	return pad, nil
}
