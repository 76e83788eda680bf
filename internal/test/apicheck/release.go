package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A release is what the released commit shows and declares.
type release struct {
	// shown are the names in the code of its README.md and docs/*.md.
	shown []name
	// declared are the names, methods and fields of its public packages.
	declared []name
}

func readRelease(root fs.FS) (*release, error) {
	r := &release{}
	pages, err := fs.Glob(root, "docs/*.md")
	if err != nil {
		return nil, err
	}
	for _, page := range append(pages, "README.md") {
		text, err := fs.ReadFile(root, page)
		if err != nil {
			return nil, err
		}
		r.shown = slices.Concat(r.shown, namesIn(markedCode(string(text))), namesIn(indentedLines(string(text))))
	}
	err = fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"internal", "examples", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(file) == ".go" && !strings.HasSuffix(file, "_test.go"):
			return r.readSource(root, file)
		}
		return nil
	})
	return r, err
}

func (r *release) readSource(root fs.FS, path string) error {
	source, err := fs.ReadFile(root, path)
	if err != nil {
		return err
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	ast.FileExports(file)
	declare := func(parts ...string) { r.declared = append(r.declared, append(name{file.Name.Name}, parts...)) }
	var owner string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				declare(node.Name.Name)
			} else if receiver := firstIdentifier(node.Recv.List[0].Type); ast.IsExported(receiver) {
				declare(receiver, node.Name.Name)
			}
			return false
		case *ast.ValueSpec:
			for _, id := range node.Names {
				declare(id.Name)
			}
			return false
		case *ast.TypeSpec:
			owner = node.Name.Name
			declare(owner)
		case *ast.Field:
			for _, id := range node.Names {
				declare(owner, id.Name)
			}
		case *ast.FuncType: // its parameters are fields too
			return false
		}
		return true
	})
	return nil
}

func firstIdentifier(node ast.Node) string {
	for node := range ast.Preorder(node) {
		if id, ok := node.(*ast.Ident); ok {
			return id.Name
		}
	}
	return ""
}
