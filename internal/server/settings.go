package server

// reportSettings tells the operator where the settings in force are not those
// that the properties file suggests.
func (s *Server) reportSettings() {
	layers := s.controller.Layers()
	for _, warning := range layers.Warnings() {
		s.opts.Logger.Warn("check a setting", "cause", warning)
	}
	if live := layers.Outranking(); live != "" {
		s.opts.Logger.Info("live settings outrank those given at the start; winnow config reset removes them", "settings", live)
	}
	if imported := layers.ImportedInForce(); imported != "" {
		s.opts.Logger.Info("using defaults that were imported from Kafka", "settings", imported)
	}
}
