// Command tool prints the path of each named program, installing it if need be.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lastcall-agent/lastcall/test/tools"
)

func main() {
	for _, program := range os.Args[1:] {
		path, err := tools.Find(context.Background(), program)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
