package sqlwrite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

const (
	maxConns = 4
	// sessionTimeout bounds all that one session does, and lockWait each wait for a lock.
	sessionTimeout = time.Minute
	lockWait       = 5 * time.Second
	// abandonedAfter is when a server ends a transaction whose client has gone silent.
	abandonedAfter = 15 * time.Second
	// keysPerStatement stays within every engine's bounds on parameters and depth.
	keysPerStatement = 200
)

// A database is the writable pool.
type database struct {
	pool *sql.DB
	dialect
	engine engine.Engine
	faults engine.Writable
	// held counts the bytes of all running calls' rows.
	held atomic.Int64
}

func (db *database) is(name string) bool { return db.engine.Dialect().Name == name }

func (db *database) isMySQL() bool { return db.is("mysql") || db.is("mariadb") }

func (db *database) quote(name string) string { return db.engine.Dialect().Quote(name) }

func (db *database) qualified(n engine.Name) string {
	return db.quote(n.Schema) + "." + db.quote(n.Table)
}

// A mode is what a session is for.
type mode int

const (
	looking mode = iota
	writing
	// restoring is writing for an undo, which must store values as they were.
	restoring
)

// A session is one connection of the writable pool, and one transaction on it.
type session struct {
	*database
	ctx    context.Context //nolint:containedctx // a session lasts for one call
	conn   *sql.Conn
	mode   mode
	cancel context.CancelFunc
	// settings are for PostgreSQL.
	settings map[string]string
	known    *known
	// savepoints counts the attempts that are under way.
	savepoints int
}

// open starts a session, which must be closed.
func (db *database) open(ctx context.Context, mode mode, settings map[string]string) (*session, error) {
	for attempt := 0; ; attempt++ {
		s := &session{database: db, mode: mode, settings: settings, known: newKnown()}
		s.ctx, s.cancel = context.WithTimeout(ctx, sessionTimeout)
		var err error
		s.conn, err = db.pool.Conn(s.ctx)
		if err != nil {
			s.cancel()
			return nil, err
		}
		for _, q := range db.begin(s) {
			_, err = s.exec(q)
			if err != nil {
				break
			}
		}
		if err == nil {
			return s, nil
		}
		s.discard()
		// Each connection in the pool may have died with a restart of the server.
		if attempt == maxConns || ctx.Err() != nil || db.faults.WriteFault(err).Code != "" {
			return nil, err
		}
	}
}

// within runs f in a session, and rolls back whatever f has not committed.
func (db *database) within(ctx context.Context, mode mode, settings map[string]string, f func(*session) error) error {
	s, err := db.open(ctx, mode, settings)
	if err != nil {
		return err
	}
	defer s.close()
	return f(s)
}

func (s *session) inTransaction() bool { return s.mode != looking || s.is("postgres") }

// become changes the mode of a session that writes. Only MySQL's differ.
func (s *session) become(mode mode) (err error) {
	s.mode = mode
	if s.isMySQL() {
		_, err = s.exec(mysql{}.settings(s))
	}
	return err
}

// attempt runs f, and takes back what it did if it fails. The transaction then goes on.
func (s *session) attempt(f func() error) error {
	if !s.inTransaction() {
		return f()
	}
	// MySQL forgets an outer savepoint of the same name.
	s.savepoints++
	defer func() { s.savepoints-- }()
	name := "attempt" + strconv.Itoa(s.savepoints)
	if _, err := s.exec(s.query("SAVEPOINT " + name)); err != nil {
		return s.broken(err)
	}
	cause := f()
	if cause != nil {
		if _, err := s.exec(s.query("ROLLBACK TO SAVEPOINT " + name)); err != nil {
			return s.broken(cause)
		}
	}
	// On MySQL the next savepoint replaces this one, and a rollback's warnings stay to be read.
	if !s.isMySQL() {
		if _, err := s.exec(s.query("RELEASE SAVEPOINT " + name)); err != nil {
			return s.broken(err)
		}
	}
	return cause
}

// broken is for an error that has ended the transaction. Nobody may take the result
// for a fault of some rows and go on, since the next statement would commit by itself.
func (s *session) broken(cause error) error {
	switch {
	case s.isAboutRows(cause):
		return refuse(readonly.CodeDatabase, "The database ends the transaction: %s.", s.explain(cause))
	case errors.Is(cause, errRehearsed), errors.Is(cause, errConflicted), errors.Is(cause, errBlind):
		return driver.ErrBadConn
	}
	return cause
}

// ifAllowed runs f, and returns false if the account lacks a privilege for it.
func (s *session) ifAllowed(f func() error) (bool, error) {
	var err error
	if s.is("postgres") { // only there does an error end the transaction
		err = s.attempt(f)
	} else {
		err = f()
	}
	if s.faults.WriteFault(err).Kind == engine.PrivilegeFault {
		return false, nil
	}
	return true, err
}

func (s *session) close() {
	if s.conn == nil {
		return
	}
	if s.inTransaction() {
		if _, err := s.exec(s.query("ROLLBACK")); err != nil {
			s.discard()
			return
		}
	}
	s.release()
}

func (s *session) release() {
	_ = s.conn.Close() // fails only if the connection was given up already
	s.conn = nil
	s.cancel()
}

// discard hangs up, which rolls the transaction back.
func (s *session) discard() {
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // returns that error
	s.release()
}

// commit ends the session. It goes on if the caller has stopped waiting, since the
// outcome must be known.
func (s *session) commit() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), abandonedAfter)
	defer cancel()
	if _, err := s.conn.ExecContext(ctx, "COMMIT"); err != nil {
		s.discard()
		return err
	}
	s.release()
	return nil
}
