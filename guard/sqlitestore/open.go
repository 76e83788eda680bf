package sqlitestore

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/file/abspath"
)

const (
	applicationID = 0x6d637067 // "mcpg"
	formatVersion = 1
)

//go:embed schema.sql
var schema string

// Open opens the file at path, or creates it. It sets the file's mode to 0600,
// and SQLite keeps two more beside it while it is open, ending in -wal and -shm.
// Any other database, or a newer format, is refused and left as it is.
func Open(path string) (*Store, error) {
	s := &Store{path: path}
	uri, err := create(path)
	if err == nil {
		s.db, err = sql.Open("sqlite", uri)
	}
	if err != nil {
		return nil, s.named(err)
	}
	s.db.SetMaxOpenConns(1)
	if err := s.prepare(context.Background()); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

// create makes sure that the file exists, and returns the driver's name for it.
func create(path string) (uri string, err error) {
	path, err = abspath.Of(path)
	if err != nil {
		return "", err
	}
	// A file that exists is not opened: closing it would drop the locks that
	// another Store in this process holds on it.
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			err = file.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	}
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&_txlock=immediate"}
	return location.String(), nil
}

func (s *Store) prepare(ctx context.Context) error {
	err := s.write(ctx, survivesPowerCut, func(tx *sql.Tx, _ time.Time) error {
		var application, version, objects int
		err := tx.QueryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
			FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &objects)
		switch {
		case err != nil:
		case application == 0 && version == 0 && objects == 0:
			_, err = tx.Exec(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d", schema, applicationID, formatVersion))
		case application != applicationID:
			err = errors.New("it is another program's database; the state needs a file of its own")
		case version != formatVersion:
			err = fmt.Errorf("it has format version %d, and this program knows only version %d", version, formatVersion)
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.withConn(ctx, func(ctx context.Context, conn *sql.Conn) error {
		if err := makePrivate(s.path); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return err
	})
}

// makePrivate mends a file that was made by touch, or copied.
func makePrivate(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Chmod(path+suffix, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
