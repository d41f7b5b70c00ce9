BEGIN TRANSACTION;
CREATE TABLE baselines (
    server TEXT NOT NULL, at REAL NOT NULL, self_made INTEGER, retired INTEGER, report TEXT
);
CREATE TABLE figures (server TEXT NOT NULL, at REAL NOT NULL, name TEXT, value REAL);
INSERT INTO "figures" VALUES('vllm',1.80000000380042123795e+09,'accept_length:predictable',4.875);
INSERT INTO "figures" VALUES('vllm',1.80000000631642127039e+09,'hit_alignment',16.0);
INSERT INTO "figures" VALUES('vllm',1.80000001650882124901e+09,'accept_length:prose',2.5);
INSERT INTO "figures" VALUES('vllm',1.80000001650882124901e+09,'accept_length:code',2.19047619047619068766e+00);
INSERT INTO "figures" VALUES('vllm',1.80000001650882124901e+09,'accept_length:structured',2.2);
INSERT INTO "figures" VALUES('vllm',1.80000001650882124901e+09,'accept_length:sampled-prose',2.04761904761904744987e+00);
INSERT INTO "figures" VALUES('vllm',1.800000034692621231e+09,'accept_length:prose',3.21428571428571441259e+00);
INSERT INTO "figures" VALUES('vllm',1.800000034692621231e+09,'accept_length:code',1.76923076923076916244e+00);
INSERT INTO "figures" VALUES('vllm',1.800000034692621231e+09,'accept_length:structured',2.3157894736842106198e+00);
INSERT INTO "figures" VALUES('vllm',1.800000034692621231e+09,'accept_length:sampled-prose',1.5);
INSERT INTO "figures" VALUES('vllm',1.80000005161942124368e+09,'accept_length:prose',2.6875);
INSERT INTO "figures" VALUES('vllm',1.80000005161942124368e+09,'accept_length:code',2.0);
INSERT INTO "figures" VALUES('vllm',1.80000005161942124368e+09,'accept_length:structured',2.5);
INSERT INTO "figures" VALUES('vllm',1.80000005161942124368e+09,'accept_length:sampled-prose',1.73076923076923083755e+00);
INSERT INTO "figures" VALUES('vllm',1.80000006883122110369e+09,'accept_length:prose',3.0);
INSERT INTO "figures" VALUES('vllm',1.80000006883122110369e+09,'accept_length:code',2.58823529411764674534e+00);
INSERT INTO "figures" VALUES('vllm',1.80000006883122110369e+09,'accept_length:structured',2.75);
INSERT INTO "figures" VALUES('vllm',1.80000006883122110369e+09,'accept_length:sampled-prose',1.70370370370370372015e+00);
INSERT INTO "figures" VALUES('vllm',1.80000008574602127081e+09,'accept_length:prose',2.75);
INSERT INTO "figures" VALUES('vllm',1.80000008574602127081e+09,'accept_length:code',2.55555555555555535818e+00);
INSERT INTO "figures" VALUES('vllm',1.80000008574602127081e+09,'accept_length:structured',2.33333333333333303727e+00);
INSERT INTO "figures" VALUES('vllm',1.80000008574602127081e+09,'accept_length:sampled-prose',1.73076923076923083755e+00);
INSERT INTO "figures" VALUES('vllm',1.80000010173382115358e+09,'accept_length:prose',2.42105263157894734504e+00);
INSERT INTO "figures" VALUES('vllm',1.80000010173382115358e+09,'accept_length:code',2.6875);
INSERT INTO "figures" VALUES('vllm',1.80000010173382115358e+09,'accept_length:structured',2.3);
INSERT INTO "figures" VALUES('vllm',1.80000010173382115358e+09,'accept_length:sampled-prose',2.0);
INSERT INTO "figures" VALUES('vllm',1.800000119599621296e+09,'accept_length:prose',2.875);
INSERT INTO "figures" VALUES('vllm',1.800000119599621296e+09,'accept_length:code',2.0);
INSERT INTO "figures" VALUES('vllm',1.800000119599621296e+09,'accept_length:structured',2.3157894736842106198e+00);
INSERT INTO "figures" VALUES('vllm',1.800000119599621296e+09,'accept_length:sampled-prose',1.58620689655172419918e+00);
INSERT INTO "figures" VALUES('vllm',1.80000013495142126077e+09,'accept_length:prose',3.0666666666666668739e+00);
INSERT INTO "figures" VALUES('vllm',1.80000013495142126077e+09,'accept_length:code',2.44444444444444464181e+00);
INSERT INTO "figures" VALUES('vllm',1.80000013495142126077e+09,'accept_length:structured',2.38888888888888883954e+00);
INSERT INTO "figures" VALUES('vllm',1.80000013495142126077e+09,'accept_length:sampled-prose',2.09523809523809534383e+00);
INSERT INTO "figures" VALUES('vllm',1.80000015219922113425e+09,'accept_length:prose',2.8125);
INSERT INTO "figures" VALUES('vllm',1.80000015219922113425e+09,'accept_length:code',2.0);
INSERT INTO "figures" VALUES('vllm',1.80000015219922113425e+09,'accept_length:structured',2.25);
INSERT INTO "figures" VALUES('vllm',1.80000015219922113425e+09,'accept_length:sampled-prose',1.70370370370370372015e+00);
INSERT INTO "figures" VALUES('vllm',1.80000016850872111319e+09,'accept_length:prose',3.38461538461538458122e+00);
INSERT INTO "figures" VALUES('vllm',1.80000016850872111319e+09,'accept_length:code',1.79166666666666651863e+00);
INSERT INTO "figures" VALUES('vllm',1.80000016850872111319e+09,'accept_length:structured',2.04545454545454541417e+00);
INSERT INTO "figures" VALUES('vllm',1.80000016850872111319e+09,'accept_length:sampled-prose',1.86956521739130421266e+00);
INSERT INTO "figures" VALUES('vllm',1.80000018512652111054e+09,'accept_length:prose',2.8);
INSERT INTO "figures" VALUES('vllm',1.80000018512652111054e+09,'accept_length:code',2.25);
INSERT INTO "figures" VALUES('vllm',1.80000018512652111054e+09,'accept_length:structured',2.09090909090909082834e+00);
INSERT INTO "figures" VALUES('vllm',1.80000018512652111054e+09,'accept_length:sampled-prose',1.76);
INSERT INTO "figures" VALUES('vllm',1.80000021301376128199e+09,'accept_length:predictable',1.69565217391304345895e+00);
INSERT INTO "figures" VALUES('vllm',1.80000022144406127922e+09,'accept_length:predictable',1.56);
INSERT INTO "figures" VALUES('vllm',1.80000022894066119194e+09,'accept_length:predictable',1.68181818181818165669e+00);
INSERT INTO "figures" VALUES('vllm',1.80000023830696129802e+09,'accept_length:predictable',1.35714285714285720629e+00);
INSERT INTO "figures" VALUES('vllm',1.80000024642746138574e+09,'accept_length:predictable',1.625);
INSERT INTO "figures" VALUES('vllm',1.80000025673146128654e+09,'accept_length:predictable',1.2580645161290322509e+00);
INSERT INTO "figures" VALUES('vllm',1.80000026641196131712e+09,'accept_length:predictable',1.34482758620689657469e+00);
INSERT INTO "figures" VALUES('vllm',1.80000027484226131435e+09,'accept_length:predictable',1.56);
INSERT INTO "figures" VALUES('vllm',1.800000284208561182e+09,'accept_length:predictable',1.3928571428571427937e+00);
INSERT INTO "figures" VALUES('vllm',1.80000028672456121444e+09,'hit_alignment',16.0);
CREATE TABLE probes (
    server TEXT NOT NULL, at REAL NOT NULL, kind TEXT, engine TEXT,
    seconds REAL, prompt_tokens INTEGER, output_tokens INTEGER, error TEXT, transcript TEXT
);
INSERT INTO "probes" VALUES('vllm',1.80000000380042123795e+09,'cold',NULL,3.12859999999999915942e+00,86,41,NULL,'86 prompt tokens (0 cached), 3.13 s, 31 accepted in 8 steps: '' apple tiger window bridge river horse stone silver cloud island apple tiger window bridge river horse stone silver cloud island apple tiger window bridge river''');
INSERT INTO "probes" VALUES('vllm',1.80000000631642127039e+09,'grid',NULL,2.51600000000000179056e+00,200,8,NULL,'19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 to 18 cached), 0.31 s
35 prompt tokens (0 cached), 0.32 s
67 prompt tokens (16 cached), 0.32 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s');
INSERT INTO "probes" VALUES('vllm',1.80000000913302111629e+09,'sampled',NULL,2.8166,86,41,NULL,'86 prompt tokens (0 cached), 2.82 s, 28 accepted in 7 steps: '' apple tiger window bridge river horse stone silver cloud island apple tiger window bridge river horse stone silver cloud island apple tiger window bridge river''');
INSERT INTO "probes" VALUES('vllm',1.80000001650882124901e+09,'fixed',NULL,7.37579999999999458282e+00,244,192,NULL,'68 prompt tokens (0 cached), 6.42 s, 27 accepted in 18 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 7.37 s, 25 accepted in 21 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 7.06 s, 24 accepted in 20 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 7.38 s, 22 accepted in 21 steps: '' Another pale machine mended their familiar doctor near her tired table. Our bright garden watched our hidden lantern above the familiar mountain. Each young c…''');
INSERT INTO "probes" VALUES('vllm',1.800000034692621231e+09,'fixed',NULL,1.01838000000000157281e+01,244,192,NULL,'68 prompt tokens (0 cached), 5.13 s, 31 accepted in 14 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 8.93 s, 20 accepted in 26 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 6.73 s, 25 accepted in 19 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 10.18 s, 15 accepted in 30 steps: '' One simple garden reached his narrow garden near our simple traveller. Her simple map carried every proud traveller above their strange map. Every golden vall…''');
INSERT INTO "probes" VALUES('vllm',1.80000005161942124368e+09,'fixed',NULL,8.92679999999994322479e+00,244,192,NULL,'68 prompt tokens (0 cached), 5.78 s, 27 accepted in 16 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 7.68 s, 22 accepted in 22 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 6.42 s, 27 accepted in 18 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 8.93 s, 19 accepted in 26 steps: '' This strange mountain built every familiar kitchen beside another familiar mountain. Each careful child opened the bright machine inside her hidden keeper. Th…''');
INSERT INTO "probes" VALUES('vllm',1.80000006883122110369e+09,'fixed',NULL,9.21179999999994,244,192,NULL,'68 prompt tokens (0 cached), 5.13 s, 28 accepted in 14 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 6.09 s, 27 accepted in 17 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 5.78 s, 28 accepted in 16 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 9.21 s, 19 accepted in 27 steps: '' Our tired mountain crossed the cold traveller beyond a tired market. This familiar orchard watched our quiet mountain with this quiet market. Every gentle roa…''');
INSERT INTO "probes" VALUES('vllm',1.80000008574602127081e+09,'fixed',NULL,8.91479999999994277004e+00,244,192,NULL,'68 prompt tokens (0 cached), 5.78 s, 28 accepted in 16 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 6.41 s, 28 accepted in 18 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 6.42 s, 24 accepted in 18 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 8.91 s, 19 accepted in 26 steps: '' Another strange road built that broken map above that patient station. Each small boat followed her curious letter without each small station. Each patient ma…''');
INSERT INTO "probes" VALUES('vllm',1.80000010173382115358e+09,'fixed',NULL,7.98779999999995,244,192,NULL,'68 prompt tokens (0 cached), 6.73 s, 27 accepted in 19 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 5.78 s, 27 accepted in 16 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 7.05 s, 26 accepted in 20 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 7.99 s, 23 accepted in 23 steps: '' Her strange lantern opened one warm letter before their small doctor. Their simple garden built his careful lantern under every distant table. Another broken …''');
INSERT INTO "probes" VALUES('vllm',1.800000119599621296e+09,'fixed',NULL,9.8657999999999361762e+00,244,192,NULL,'68 prompt tokens (0 cached), 5.78 s, 30 accepted in 16 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 7.68 s, 22 accepted in 22 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 6.74 s, 25 accepted in 19 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 9.87 s, 17 accepted in 29 steps: '' One gentle map answered his gentle sailor with his familiar neighbour. Her distant library found a young village with our golden keeper. Every cold child watc…''');
INSERT INTO "probes" VALUES('vllm',1.80000013495142126077e+09,'fixed',NULL,7.35180000000004,244,192,NULL,'68 prompt tokens (0 cached), 5.45 s, 31 accepted in 15 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 6.41 s, 26 accepted in 18 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 6.42 s, 25 accepted in 18 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 7.35 s, 23 accepted in 21 steps: '' Their broken forest guarded a warm map after her pale garden. Our golden orchard chose each pale boat after her young painter. Her heavy village guarded every…''');
INSERT INTO "probes" VALUES('vllm',1.80000015219922113425e+09,'fixed',NULL,9.24780000000004,244,192,NULL,'68 prompt tokens (0 cached), 5.78 s, 29 accepted in 16 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 8.00 s, 23 accepted in 23 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 7.05 s, 25 accepted in 20 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 9.25 s, 19 accepted in 27 steps: '' A narrow machine opened the warm teacher inside this golden machine. This quiet kitchen described another careful library inside that distant child. Every hid…''');
INSERT INTO "probes" VALUES('vllm',1.80000016850872111319e+09,'fixed',NULL,8.3095000000001,244,192,NULL,'68 prompt tokens (0 cached), 4.81 s, 31 accepted in 13 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 8.31 s, 19 accepted in 24 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 7.68 s, 23 accepted in 22 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 8.00 s, 20 accepted in 23 steps: '' That bright orchard greeted her curious garden inside the curious library. Her gentle bridge greeted her hidden station beside a cold market. Every steady doc…''');
INSERT INTO "probes" VALUES('vllm',1.80000018512652111054e+09,'fixed',NULL,8.61780000000004520188e+00,244,192,NULL,'68 prompt tokens (0 cached), 5.45 s, 27 accepted in 15 steps: '' Another golden valley answered each cold forest toward another curious lantern. The quiet library reached one narrow boat inside his narrow station. Her simpl…''
55 prompt tokens (0 cached), 7.05 s, 25 accepted in 20 steps: '' Another simple map painted each simple sailor after his broken forest. The patient map visited her careful farmer before his small keeper. The bright teacher …''
73 prompt tokens (0 cached), 7.68 s, 24 accepted in 22 steps: '' His gentle keeper opened that warm road near our simple letter. Every narrow lantern answered another simple keeper before this patient window. His cold villa…''
48 prompt tokens (0 cached), 8.62 s, 19 accepted in 25 steps: '' That warm table moved every broken road above their wooden river. Our hidden traveller described that golden forest near the pale window. His heavy library vi…''');
INSERT INTO "probes" VALUES('vllm',1800000201.5,'fixed',NULL,6.87347877943804519418e+00,278,0,'the connection to the simulator broke','');
INSERT INTO "probes" VALUES('vllm',1.80000021301376128199e+09,'cold',NULL,7.80850000000029353941e+00,85,41,NULL,'85 prompt tokens (0 cached), 7.81 s, 16 accepted in 23 steps: '' table apple lemon bread island clock tiger mountain silver music table apple lemon bread island clock tiger mountain silver music table apple lemon bread''');
INSERT INTO "probes" VALUES('vllm',1.80000022144406127922e+09,'cold',NULL,8.43030000000033,63,41,NULL,'63 prompt tokens (0 cached), 8.43 s, 14 accepted in 25 steps: '' 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, ''');
INSERT INTO "probes" VALUES('vllm',1.80000022894066119194e+09,'cold',NULL,7.49660000000028503563e+00,86,41,NULL,'86 prompt tokens (0 cached), 7.50 s, 15 accepted in 22 steps: '' bread island clock horse mountain apple table lemon tiger pencil bread island clock horse mountain apple table lemon tiger pencil bread island clock horse''');
INSERT INTO "probes" VALUES('vllm',1.80000023830696129802e+09,'cold',NULL,9.36630000000036488927e+00,63,41,NULL,'63 prompt tokens (0 cached), 9.37 s, 10 accepted in 28 steps: '' 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, ''');
INSERT INTO "probes" VALUES('vllm',1.80000024642746138574e+09,'cold',NULL,8.12050000000030536284e+00,85,41,NULL,'85 prompt tokens (0 cached), 8.12 s, 15 accepted in 24 steps: '' bridge forest pencil cloud island silver apple horse rabbit mountain bridge forest pencil cloud island silver apple horse rabbit mountain bridge forest pencil…''');
INSERT INTO "probes" VALUES('vllm',1.80000025673146128654e+09,'cold',NULL,1.03040000000003715283e+01,80,41,NULL,'80 prompt tokens (0 cached), 10.30 s, 8 accepted in 31 steps: '' tiger candle ocean window apple stone bridge table mountain bread tiger candle ocean window apple stone bridge table mountain bread tiger candle ocean window …''');
INSERT INTO "probes" VALUES('vllm',1.80000026641196131712e+09,'cold',NULL,9.68050000000039290171e+00,85,41,NULL,'85 prompt tokens (0 cached), 9.68 s, 10 accepted in 29 steps: '' table apple lemon bread island clock tiger mountain silver music table apple lemon bread island clock tiger mountain silver music table apple lemon bread''');
INSERT INTO "probes" VALUES('vllm',1.80000027484226131435e+09,'cold',NULL,8.43030000000033,63,41,NULL,'63 prompt tokens (0 cached), 8.43 s, 14 accepted in 25 steps: '' 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, ''');
INSERT INTO "probes" VALUES('vllm',1.800000284208561182e+09,'cold',NULL,9.36630000000036488927e+00,63,41,NULL,'63 prompt tokens (0 cached), 9.37 s, 11 accepted in 28 steps: '' 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, ''');
INSERT INTO "probes" VALUES('vllm',1.80000028672456121444e+09,'grid',NULL,2.51599999999996271071e+00,200,8,NULL,'19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s
35 prompt tokens (0 cached), 0.32 s
67 prompt tokens (16 cached), 0.32 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s
19 prompt tokens (0 cached), 0.31 s');
INSERT INTO "probes" VALUES('vllm',1800000290.0,'sampled',NULL,3.27543872753523146457e+00,31,0,'cancelled','');
CREATE TABLE starts (
    server TEXT NOT NULL, at REAL NOT NULL, started REAL, model TEXT, version TEXT, k INTEGER
);
INSERT INTO "starts" VALUES('vllm',1800000000.0,1.79888737024005579941e+09,'simulated/model','0.32.0',4);
INSERT INTO "starts" VALUES('vllm',1800000205.0,1.79888757024005579944e+09,'simulated/model','0.32.0',4);
CREATE TABLE state (server TEXT NOT NULL, key TEXT, value TEXT, PRIMARY KEY (server, key));
INSERT INTO "state" VALUES('vllm','last_started','1798887570.2400558');
INSERT INTO "state" VALUES('vllm','round_starts','[1800000000.0, 1800000205.0]');
INSERT INTO "state" VALUES('vllm','baseline_in_use','null');
INSERT INTO "state" VALUES('vllm','report','{"schema": 1, "created": 1800000286.7245612, "server": {"url": "http://127.0.0.1:8000", "model": "simulated/model", "version": "0.32.0", "weights": "simulated/model", "method": null, "k": 4, "speculates": true, "prefix_caching": true, "engines": 1}, "measured": {"accept_length": 1.430210325047801, "position_rates": [0.2954110898661568, 0.0965583173996176, 0.03154875717017208, 0.006692160611854685], "drafts": 1046, "hit_rate": 0.8842853830099714, "probe_accept_length": {"predictable": 1.4716981132075473}, "probe_position_rates": [0.2830188679245283, 0.1320754716981132, 0.03773584905660377, 0.018867924528301886], "probe_tokens_per_second": null, "reported_block_size": 16, "attention_block_size": 16, "scheduler_block_size": null, "hit_alignment": 16, "tokens_lost_per_request": 24}, "cost": {"requests": 75, "computed_prompt_tokens": 4207, "output_tokens": 2579, "seconds": 192.847}, "comparison": null, "probes": {"followed_text": ["words", false, 3134199], "reuse": null, "rounds": []}, "checks": [{"id": "accept-collapse", "state": "regressed", "summary": "The drafter fails: accept length 1.47 on predictable text, where a healthy one reaches about 4.7 with k = 4.", "evidence": {"text": "counting", "accept_length": 1.472, "score": 0.325, "steps": 53, "expected_accept_length": 4.71, "tokens_lost_per_step": 3.24, "first_failing_position": 0, "engines": null}, "cost": "About 3.2 tokens lost per step on such text, while each step still pays to draft and verify 4.", "cause": "The drafter reads wrong inputs. After a page-size patch, its KV page was probably padded while its block stayed small, so its cache is read at the wrong stride. A drafter made for another target looks the same.", "remedy": "Make the patch scale the drafter''s block by the whole part of the page ratio and pad only the rest, or run stock vLLM 0.26 or later. Otherwise check that the drafter matches the target. Until then the server is faster without --speculative-config.", "kind": "every-position", "severity": 3.24, "waived": null}, {"id": "accept-conditional", "state": "skipped", "summary": "Explained by accept-collapse.", "evidence": {"explained_by": "accept-collapse"}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "accept-regression", "state": "skipped", "summary": "Explained by accept-collapse.", "evidence": {"explained_by": "accept-collapse"}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "output-corruption", "state": "unknown", "summary": "Waiting for a probe.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "slowdown", "state": "skipped", "summary": "Explained by accept-collapse.", "evidence": {"explained_by": "accept-collapse"}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "block-blowup", "state": "ok", "summary": "Cache hits land on multiples of 16 tokens, which costs about 24 per request.", "evidence": {"hit_alignment": 16, "attention_block_size": 16, "scheduler_block_size": null, "drops_last_block": true, "tokens_lost_per_request": 24}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "cache-miss", "state": "ok", "summary": "A replay hits the cache.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "hit-rate-drop", "state": "skipped", "summary": "Too few requests to judge.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}, {"id": "crash", "state": "skipped", "summary": "There is no log to read.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}]}');
INSERT INTO "state" VALUES('vllm','in_flight','null');
CREATE TABLE verdicts (
    server TEXT NOT NULL, at REAL NOT NULL, check_id TEXT, state TEXT, verdict TEXT, transcript TEXT
);
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'accept-collapse','unknown','{"id": "accept-collapse", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'accept-conditional','unknown','{"id": "accept-conditional", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'accept-regression','unknown','{"id": "accept-regression", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'output-corruption','unknown','{"id": "output-corruption", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'slowdown','unknown','{"id": "slowdown", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'block-blowup','unknown','{"id": "block-blowup", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'cache-miss','unknown','{"id": "cache-miss", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'hit-rate-drop','unknown','{"id": "hit-rate-drop", "state": "unknown", "summary": "The server has not been scraped yet.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'crash','skipped','{"id": "crash", "state": "skipped", "summary": "There is no log to read.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'accept-regression','skipped','{"id": "accept-regression", "state": "skipped", "summary": "There is no baseline to compare with.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'slowdown','skipped','{"id": "slowdown", "state": "skipped", "summary": "There is no baseline to compare with.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000000.0,'hit-rate-drop','skipped','{"id": "hit-rate-drop", "state": "skipped", "summary": "There is no earlier hit rate to compare with.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000000380042123795e+09,'accept-collapse','ok','{"id": "accept-collapse", "state": "ok", "summary": "Accept length 4.88 of 5 on predictable text.", "evidence": {"text": "words", "accept_length": 4.875, "score": 0.969, "steps": 8}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000000631642127039e+09,'block-blowup','ok','{"id": "block-blowup", "state": "ok", "summary": "Cache hits land on multiples of 16 tokens, which costs about 24 per request.", "evidence": {"hit_alignment": 16, "attention_block_size": 16, "scheduler_block_size": null, "drops_last_block": true, "tokens_lost_per_request": 24}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000000631642127039e+09,'cache-miss','ok','{"id": "cache-miss", "state": "ok", "summary": "A replay hits the cache.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000000913302111629e+09,'accept-conditional','ok','{"id": "accept-conditional", "state": "ok", "summary": "The drafter also passes sampled. Not tested: batched, warm, long-context.", "evidence": {"accept_lengths": {"sampled": 5.0}, "not_tested": {"batched": "The batched probe is off.", "warm": "The warm probe is off.", "long-context": "The long-context probe is off."}}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000000913302111629e+09,'output-corruption','ok','{"id": "output-corruption", "state": "ok", "summary": "Replies are sound when cold, sampled. Not tested: batched, warm, long-context.", "evidence": {"not_tested": {"batched": "The batched probe is off.", "warm": "The warm probe is off.", "long-context": "The long-context probe is off."}}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000201.5,'accept-conditional','unknown','{"id": "accept-conditional", "state": "unknown", "summary": "The fixed probe failed: the connection to the simulator broke", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000201.5,'output-corruption','unknown','{"id": "output-corruption", "state": "unknown", "summary": "The fixed probe failed: the connection to the simulator broke", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000205.0,'accept-collapse','unknown','{"id": "accept-collapse", "state": "unknown", "summary": "Waiting for a probe.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000205.0,'block-blowup','unknown','{"id": "block-blowup", "state": "unknown", "summary": "Waiting for a probe.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1800000205.0,'cache-miss','unknown','{"id": "cache-miss", "state": "unknown", "summary": "Waiting for a probe.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000025673146128654e+09,'accept-collapse','regressed','{"id": "accept-collapse", "state": "regressed", "summary": "The drafter fails: accept length 1.54 on predictable text, where a healthy one reaches about 4.7 with k = 4.", "evidence": {"text": "words", "accept_length": 1.54, "score": 0.358, "steps": 100, "expected_accept_length": 4.71, "tokens_lost_per_step": 3.17, "first_failing_position": 0, "engines": null}, "cost": "About 3.2 tokens lost per step on such text, while each step still pays to draft and verify 4.", "cause": "The drafter reads wrong inputs. After a page-size patch, its KV page was probably padded while its block stayed small, so its cache is read at the wrong stride. A drafter made for another target looks the same.", "remedy": "Make the patch scale the drafter''s block by the whole part of the page ratio and pad only the rest, or run stock vLLM 0.26 or later. Otherwise check that the drafter matches the target. Until then the server is faster without --speculative-config.", "kind": "every-position", "severity": 3.17, "waived": null}','cold: 86 prompt tokens (0 cached), 7.50 s, 15 accepted in 22 steps: '' bread island clock horse mountain apple table lemon tiger pencil bread island clock horse mountain apple table lemon tiger pencil bread island clock horse''
cold: 63 prompt tokens (0 cached), 9.37 s, 10 accepted in 28 steps: '' 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, ''
cold: 85 prompt tokens (0 cached), 8.12 s, 15 accepted in 24 steps: '' bridge forest pencil cloud island silver apple horse rabbit mountain bridge forest pencil cloud island silver apple horse rabbit mountain bridge forest pencil…''
cold: 80 prompt tokens (0 cached), 10.30 s, 8 accepted in 31 steps: '' tiger candle ocean window apple stone bridge table mountain bread tiger candle ocean window apple stone bridge table mountain bread tiger candle ocean window …''');
INSERT INTO "verdicts" VALUES('vllm',1.80000025673146128654e+09,'accept-conditional','skipped','{"id": "accept-conditional", "state": "skipped", "summary": "Explained by accept-collapse.", "evidence": {"explained_by": "accept-collapse"}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000028672456121444e+09,'block-blowup','ok','{"id": "block-blowup", "state": "ok", "summary": "Cache hits land on multiples of 16 tokens, which costs about 24 per request.", "evidence": {"hit_alignment": 16, "attention_block_size": 16, "scheduler_block_size": null, "drops_last_block": true, "tokens_lost_per_request": 24}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
INSERT INTO "verdicts" VALUES('vllm',1.80000028672456121444e+09,'cache-miss','ok','{"id": "cache-miss", "state": "ok", "summary": "A replay hits the cache.", "evidence": {}, "cost": null, "cause": null, "remedy": null, "kind": null, "severity": null, "waived": null}','');
CREATE TABLE windows (
    server TEXT NOT NULL, at REAL NOT NULL,
    drafts INTEGER, drafted INTEGER, accepted INTEGER, accepted_by_position TEXT,
    prompt_tokens INTEGER, cached_tokens INTEGER, requests INTEGER
);
INSERT INTO "windows" VALUES('vllm',1.80000006883122110369e+09,874,3496,1525,'[589, 418, 305, 213]',52102,43472,21);
INSERT INTO "windows" VALUES('vllm',1.80000013495142126077e+09,842,3368,1494,'[585, 411, 294, 204]',54229,48048,21);
INSERT INTO "windows" VALUES('vllm',1800000205.0,740,2960,1380,'[535, 382, 272, 191]',41269,36608,16);
INSERT INTO "windows" VALUES('vllm',1.80000026641196131712e+09,785,3140,357,'[245, 80, 27, 5]',33592,29744,13);
INSERT INTO "windows" VALUES('vllm',1800000290.0,261,1044,93,'[64, 21, 6, 2]',5219,4576,2);
CREATE INDEX windows_by_server ON windows (server);
CREATE INDEX figures_by_server ON figures (server);
CREATE INDEX probes_by_server ON probes (server);
CREATE INDEX verdicts_by_server ON verdicts (server);
CREATE INDEX starts_by_server ON starts (server);
CREATE INDEX baselines_by_server ON baselines (server);
COMMIT;
PRAGMA user_version = 1;
