from tlog_gossip._cli import main

main()
