package mysql

import (
	"context"
	"strings"
)

// readPrivileges change no data. Any other counts as a way to write, such as
// EXECUTE, as a routine runs with its definer's rights.
var readPrivileges = map[string]bool{
	"USAGE": true, "SELECT": true, "SHOW VIEW": true, "SHOW DATABASES": true, "SHOW_ROUTINE": true,
	"SHOW CREATE ROUTINE": true, "PROCESS": true, "REPLICATION CLIENT": true, "BINLOG MONITOR": true,
	"SLAVE MONITOR": true, "REPLICA MONITOR": true,
}

// CanWrite reads SHOW GRANTS, which unlike information_schema includes what the
// account holds through its active roles.
func (srv *server) CanWrite(ctx context.Context) (canWrite bool, err error) {
	err = srv.briefly(ctx, func(s *session) error {
		return s.each(ctx, "SHOW GRANTS", func(r row) { canWrite = canWrite || grantsWrite(r.text(0)) })
	})
	return canWrite, publicError(err)
}

func grantsWrite(grant string) bool {
	ts := lex(grant)
	if ts.at(0).key != "GRANT" {
		return false
	}
	writes := false
	var privilege []string
	for _, t := range ts[1:] {
		switch {
		case t.parent >= 0: // a list of columns
		case t.key == "," || t.key == "ON":
			writes = writes || !readPrivileges[strings.Join(privilege, " ")]
			privilege = nil
			if t.key == "ON" {
				return writes
			}
		case t.kind == tokWord:
			privilege = append(privilege, t.key)
		}
	}
	return false // the grant of a role
}
