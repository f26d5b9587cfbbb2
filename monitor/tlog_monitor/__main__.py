from tlog_monitor._cli import main

main()
