"""What starts, stops and looks at resources. Every call may block, and runs in a thread."""
