package setting

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"unicode/utf16"
)

// PlainText undoes what editors do to a file: UTF-16, a byte-order mark, and CRLF or CR line ends.
func PlainText(content []byte) []byte {
	if order := utf16Order(content); order != nil {
		units := make([]uint16, len(content)/2)
		for i := range units {
			units[i] = order.Uint16(content[2*i:])
		}
		content = []byte(string(utf16.Decode(units)))
	}
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	if !bytes.Contains(content, []byte("\n")) {
		return bytes.ReplaceAll(content, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
}

// noBreakLayout finds a no-break space before a line's value begins, or after it has ended. One inside is data.
var noBreakLayout = regexp.MustCompile(`(?m)^[ \t-]*(?:[\w-]+[ \t]*(?::|=[ \t]*)?)?\x{a0}|^[^#\n]*["'\]:][ \t]*\x{a0}[ \t\r\x{a0}]*$`)

// CheckLayout refuses a YAML or TOML file that is laid out with no-break spaces, which no editor shows. YAML
// would take them for part of a key, and lose its value in silence.
func CheckLayout(content []byte) error {
	found := noBreakLayout.FindIndex(content)
	if found == nil {
		return nil
	}
	line := 1 + bytes.Count(content[:found[0]], []byte("\n"))
	return fmt.Errorf("line %d has a no-break space, as text from a web page may; type plain spaces there", line)
}

// utf16Order knows UTF-16 by its mark, or by the zero half of a first character that is ASCII.
func utf16Order(content []byte) binary.ByteOrder {
	if len(content) < 2 {
		return nil
	}
	switch first, second := content[0], content[1]; {
	case first == 0xff && second == 0xfe, first != 0 && second == 0:
		return binary.LittleEndian
	case first == 0xfe && second == 0xff, first == 0 && second != 0:
		return binary.BigEndian
	}
	return nil
}
