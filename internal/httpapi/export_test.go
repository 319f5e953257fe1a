package httpapi

// Routes returns the success status of every operation, by method and path.
func Routes() map[string]int {
	statuses := map[string]int{}
	for _, route := range new(api).routes() {
		statuses[route.method+" "+route.path] = route.status
	}
	return statuses
}
