// Reads {name: [[method, path, body size, expects 100], ...]}, and prints what each request gave.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

func fetch(client *http.Client, name string, step []any) string {
	body := bytes.NewReader(make([]byte, int(step[2].(float64))))
	request, _ := http.NewRequest(step[0].(string), "https://"+name+".odd.test"+step[1].(string), body)
	if step[3].(bool) {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := client.Do(request)
	if err != nil {
		return "error"
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return "error"
	}
	return fmt.Sprintf("%d %s %s [%s] %v", response.StatusCode, content, response.Proto,
		response.Header.Get("X-Odd"), response.Trailer)
}

func main() {
	var scenarios map[string][][]any
	if err := json.Unmarshal([]byte(os.Args[1]), &scenarios); err != nil {
		panic(err)
	}
	client := &http.Client{Timeout: 20 * time.Second}
	results := map[string][]string{}
	for name, steps := range scenarios {
		for _, step := range steps {
			results[name] = append(results[name], fetch(client, name, step))
		}
	}
	json.NewEncoder(os.Stdout).Encode(results)
}
