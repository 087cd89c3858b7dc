"""The bundled template and atlas."""
