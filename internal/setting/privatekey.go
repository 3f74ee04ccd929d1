package setting

import (
	"encoding/pem"
	"strings"
)

const maxKeyFileBytes = 4 << 20

// PrivateKey returns the key in a PEM file, without the certificates beside it. It is empty if there is none to read.
func PrivateKey(path string) string {
	if path == "" {
		return ""
	}
	rest, _ := ReadFile("", path, maxKeyFileBytes) // connecting reports a file that cannot be read
	rest = PlainText(rest)
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return ""
		}
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return string(pem.EncodeToMemory(block))
		}
	}
}
