from feint.cli import main

raise SystemExit(main())
