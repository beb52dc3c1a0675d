from ralph_loop.cli import main

raise SystemExit(main())
